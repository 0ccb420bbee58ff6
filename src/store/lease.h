#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "store/record.h"

namespace dsec::store {

// A record that names packs for as long as this lives: a claim, or a collector's notice. It is written again
// and again, and counts for nothing once `life` seconds pass without that. Safe across threads.
class Lease {
 public:
  Lease(std::shared_ptr<Objects> objects, const std::string& directory, std::vector<std::string> packs,
        int64_t life);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Whether it has counted all along, and will for that much longer.
  bool lasts(double seconds) const;

  void renew();
  void narrow_to(std::vector<std::string> packs);

  // Removes it now. False if the store failed, so that it will run out.
  bool end();

  // Lets it run out and not be removed, because a call that failed may yet take effect.
  void leave() { is_left_ = true; }

 private:
  void keep_renewing(const std::stop_token& stop);

  std::shared_ptr<Objects> objects_;
  std::string key_;
  std::mutex writing_;
  Record record_;
  std::atomic<double> ends_at_;
  std::atomic<bool> is_left_ = false;
  std::jthread renewer_;
};

}  // namespace dsec::store
