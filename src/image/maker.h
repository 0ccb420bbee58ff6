#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace dsec::tree {
class Sink;
}

namespace dsec::image {

// Sends a whole tree to the sink, and does not call finish().
using Source = std::function<void(tree::Sink&)>;

// Who a new image or layer is for. As it stands, the administrator in the root project.
struct Maker {
  std::string realm;  // The project's id.
  std::vector<std::string> principals;
  uint64_t most_bytes = UINT64_MAX;  // The quota, which no one tree may pass.

  // A layer is found by a key alone, and a key can be guessed, so each realm has its own.
  std::string own_key(const std::string& digest) const;

  // Throws Code::quota_exceeded as soon as the files are too large, and not once they have filled the disk.
  Source bounded(Source source) const;

  // The same for a disk, whose blocks of zeros are not stored.
  using Reader = std::function<size_t(std::span<char> buffer)>;
  Reader bounded_disk(Reader read) const;
};

}  // namespace dsec::image
