#pragma once

#include <random>
#include <unordered_map>

#include "cluster/peer.h"

namespace dsec::cluster {

// What work needs of a node.
struct Wish {
  std::string project;
  std::string backend = "container";
  bool needs_gpu = false;
  int64_t memory_mb = 0;  // That it takes whole, as a full VM does.
  std::map<std::string, std::string> labels;
  std::vector<uint64_t> images;  // Their marks.
  std::string preferred;         // A node to take if it has room.
};

// Of the two that are large, and often new to a node.
std::vector<uint64_t> marks_of_images(const std::string& base, const std::optional<std::string>& workspace);

// Chooses nodes. It decides from what a watcher knows, and changes nothing of that.
class Placement {
 public:
  static constexpr size_t kSamples = 3;

  // The nodes of one pool that could take it now: its project's own while any has room, or else the shared
  // ones too. `use` is their mean, and 1 if there is none.
  struct Field {
    std::vector<Peer*> peers;
    double use = 1;
  };
  static Field survey(const Peers& peers, const Wish& wish, bool in_burst_pool);

  // Whether any node that is not lost could ever hold it. The second throws the reason: Code::unsupported,
  // unless one that is lost could.
  static bool is_possible(const Peers& peers, const Wish& wish);
  static void require_possible(const Peers& peers, const Wish& wish);

  explicit Placement(uint64_t seed = std::random_device()()) : random_(seed) {}

  // The best of a few at random and of those that have its images. Null if there is none.
  Peer* choose(const std::vector<Peer*>& peers, const Wish& wish);
  Peer* choose_for_call(const std::vector<Peer*>& peers);  // Which leaves no sandbox.

  void note_images(const Peer& peer, const std::vector<uint64_t>& marks);

 private:
  static constexpr size_t kHoldersKept = 4;
  using Holders = std::array<uint64_t, kHoldersKept>;  // Hashes of nodes' ids, the latest first.

  Peer* any_of(const std::vector<Peer*>& peers);
  const Holders* holders_of(uint64_t mark) const;

  std::mt19937_64 random_;
  std::unordered_map<uint64_t, Holders> holders_;
  std::unordered_map<uint64_t, Holders> former_holders_;  // The older half, which is dropped as one.
};

}  // namespace dsec::cluster
