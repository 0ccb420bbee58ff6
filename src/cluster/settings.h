#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace dsec::cluster {

inline constexpr const char* kMainPool = "main";
inline constexpr const char* kBurstPool = "burst";

// The [cluster] table. docs/cluster.md says what each means.
struct Settings {
  std::vector<std::string> etcd;
  std::string prefix = "/dsec";
  std::string ca_file;
  std::string certificate;
  std::string key;
  std::string etcd_ca_file;  // Each of these three is empty for the one above.
  std::string etcd_certificate;
  std::string etcd_key;
  double lost_after = 30;
  std::string tls_groups;

  // A gateway's.
  std::string token_file;
  uint64_t burst_above = 80;

  // A node's.
  std::string link = "https://0.0.0.0:7071";
  std::string advertise;
  std::string pool = kMainPool;
  std::map<std::string, std::string> labels;
  std::vector<std::string> projects;
  uint64_t sandboxes = 0;  // 0 for a number by its memory and descriptors.

  bool operator==(const Settings&) const = default;
};

}  // namespace dsec::cluster
