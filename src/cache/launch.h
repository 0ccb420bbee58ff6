#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/pack.h"

// How a node starts dsec-cache, and talks to it. The process serves one FUSE mount, and ends with that.
namespace dsec::cache {

inline constexpr int kFuseFd = 3;
// A packet socket. The process sends one packet when it serves: kReady, or why it can't. The node sends
// the ids of a starting sandbox's packs, with nothing between them.
inline constexpr int kControlFd = 4;
inline constexpr std::string_view kReady = "ready";
inline constexpr size_t kPackIdBytes = 64;

// A flag for opening a pack. A guest maps it, so it gets the page cache, and reads that outlast the store's
// absence.
inline constexpr int kForGuest = O_NOATIME;
// Another. It holds a guest's own file system, whose files lie in no useful order, so no neighbours are
// fetched.
inline constexpr int kAsDisk = O_NONBLOCK;

struct Launch {
  std::string data_dir;
  std::string layer_mounts;  // The node's, which the process must let go of.
  uint64_t generation = 0;   // Tells the process from earlier ones, which may still run.
  store::Settings store;

  std::vector<std::string> to_arguments() const;
  static Launch from_arguments(const std::vector<std::string>& words);  // Throws if another version's.
};

// What a pack is called in the mount: all that serving it takes, so that opening needs no store.
std::string file_name_of(const store::Pack& pack);
std::optional<store::Pack> pack_named(std::string_view name);

}  // namespace dsec::cache
