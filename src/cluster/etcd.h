#pragma once

#include <atomic>
#include <boost/json/object.hpp>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cluster/settings.h"
#include "web/client.h"

namespace dsec::cluster {

// A client of etcd's JSON gateway. Keys are relative to the cluster's prefix. Safe across threads; every call
// blocks. It throws Code::unavailable, or Code::unauthenticated if either side refuses the other's
// certificate.
class Etcd {
 public:
  struct Pair {
    std::string key;
    std::string value;  // For one that is deleted, the last.
    int64_t created = 0;
    int64_t modified = 0;
    bool is_deleted = false;
  };

  struct Listing {
    std::vector<Pair> pairs;
    int64_t revision = 0;
  };

  struct Transaction {
    struct Write {
      std::string key;
      std::optional<std::string> value;  // Null to delete it.
      int64_t lease = 0;
    };
    static constexpr size_t kMostWrites = 4000;
    static constexpr size_t kMostBytes = 1'000'000;

    std::vector<std::pair<std::string, int64_t>> unchanged;  // Each key's revision; 0 if it must be missing.
    std::vector<Write> writes;
  };

  explicit Etcd(const Settings& settings);

  std::optional<Pair> get(const std::string& key);
  Listing list(const std::string& beginning = {});  // That is empty, or ends in a slash.

  // Gives its revision, or null if a key had changed. After an error it may have been done.
  std::optional<int64_t> commit(const Transaction& transaction);

  int64_t grant_lease(double seconds);
  bool renew_lease(int64_t lease);  // False if it has run out.

  // Gives `take` the changes of each later revision. It ends only by throwing, which `check` may do.
  void watch_all(int64_t after, const web::Check& check, const std::function<void(std::vector<Pair>)>& take);

  void stop() { stopping_.request_stop(); }  // Ends the calls in progress, and fails later ones.

 private:
  web::Request request_to(const std::string& url, const char* path, const std::string& body) const;
  boost::json::object call(const char* path, const boost::json::object& body, bool may_repeat = true);
  boost::json::object range_of(const std::string& beginning) const;
  std::string encoded(const std::string& key) const;
  Pair pair_of(const boost::json::value& stored) const;

  Settings settings_;
  std::string prefix_;
  web::Client client_{Code::unavailable};
  std::atomic<size_t> current_;  // Of the URLs, the one to try first.
  std::stop_source stopping_;
};

}  // namespace dsec::cluster
