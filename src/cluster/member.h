#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/layout.h"
#include "cluster/settings.h"

namespace dsec::cluster {

// What a node says of itself when it joins.
struct Member {
  std::string id;
  std::string address;  // Numeric.
  uint16_t port = 0;
  std::string pool = kMainPool;
  std::string version;
  int64_t protocol = kProtocol;
  std::map<std::string, std::string> labels;  // With "node" and "pool".
  std::vector<std::string> projects;          // If any, it takes no other's work.
  std::vector<std::string> backends;
  int64_t gpus = 0;
  int64_t gpu_sharers = 1;
  int64_t cores = 1;
  int64_t memory_mb = 1;
  int64_t capacity = 1;  // Sandboxes.
  double seen_at = 0;    // Within a day of when it was last there.

  // From its other keys.
  int64_t present_since = 0;  // Both are revisions, or 0 once its lease has run out.
  int64_t announced = 0;
  bool is_draining = false;

  bool is_present() const { return present_since != 0; }
  bool is_in_burst_pool() const { return pool == kBurstPool; }
  std::string place() const;  // HOST:PORT
};

std::string encode(Member member);
Member decode_member(std::string_view text);

// A sandbox's id is sb-NODE-DIGEST, with the node of its birth. These give nothing for any other text.
std::string_view birth_node_of(std::string_view id);
std::string_view digest_in(std::string_view id);
std::string id_of(std::string_view node, std::string_view digest);

}  // namespace dsec::cluster
