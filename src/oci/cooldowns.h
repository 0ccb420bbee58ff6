#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>

namespace dsec::oci {

// The hosts that all pulls must leave alone for a while. Safe across threads.
class Cooldowns {
 public:
  // A hold that is longer than `patience` fails pulls at once. It is forgotten after some seconds, since
  // the next pull may bring a login, or need only what the limit doesn't count.
  void hold(const std::string& host, double seconds, double patience);

  double seconds_left(const std::string& host);

 private:
  using Clock = std::chrono::steady_clock;
  using Time = std::chrono::time_point<Clock, std::chrono::duration<double>>;

  struct Hold {
    Time until;
    Time forgotten_at;
  };

  std::mutex mutex_;
  std::map<std::string, Hold> cooldowns_;
};

}  // namespace dsec::oci
