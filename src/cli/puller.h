#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "cli/commands.h"
#include "cli/pull_list.h"

namespace dsec::cli {

struct PullProgress {
  uint64_t bytes_done = 0;
  uint64_t bytes_total = 0;
  uint64_t layers_done = 0;
  uint64_t layers_total = 0;
};

std::string describe_pull(const std::string& name, const PullProgress& progress);

// The caller's own login there, as the API's `credentials`; or null.
boost::json::value read_credentials(const std::string& registry);

PullProgress parse_progress(std::string_view line);

// Has the node pull images, with the caller's own Docker credentials. Safe across threads.
class Puller {
 public:
  Puller(const Client& client, const PullOptions& options)
      : client_(client), platform_(options.platform), is_forced_(options.force) {}

  // Returns the API's `Pulled`. Rides out a restart of the node.
  boost::json::value pull(const Location& location, const std::function<void(const PullProgress&)>& tell);

 private:
  struct Login {
    std::chrono::steady_clock::time_point expires;
    boost::json::value credentials;
    std::optional<Error> error;
  };

  boost::json::value credentials_for(const std::string& registry);

  const Client& client_;
  std::optional<std::string> platform_;
  bool is_forced_;
  std::mutex mutex_;
  std::map<std::string, Login> logins_;
};

// The node would pull a sandbox's base by itself, but in silence, within the creation's time limit, and
// without the caller's credentials.
void pull_if_missing(const Client& client, const SandboxOptions& sandbox);

}  // namespace dsec::cli
