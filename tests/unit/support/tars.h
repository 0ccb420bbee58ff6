#pragma once

#include <string>

#include "support/trees.h"
#include "tar/tar.h"

namespace dsec::test {

inline std::string tar_of(const Items& items) {
  std::string bytes;
  const auto writer = tar::make_writer([&](std::string_view data) { bytes += data; });
  send(items, *writer);
  writer->finish();
  return bytes;
}

inline void read_tar(std::string_view bytes, tree::Sink& sink, size_t piece = SIZE_MAX) {
  tar::read(
      [&](std::span<char> buffer) {
        const size_t count = bytes.copy(buffer.data(), std::min(buffer.size(), piece));
        bytes.remove_prefix(count);
        return count;
      },
      sink);
}

inline Items untar(std::string_view bytes, size_t piece = SIZE_MAX) {
  Collector collector;
  read_tar(bytes, collector, piece);
  return collector.items;
}

}  // namespace dsec::test
