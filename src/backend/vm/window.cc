#include "backend/vm/window.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <bit>

#include "base/error.h"
#include "base/units.h"
#include "image/erofs_reader.h"

namespace dsec::backend {

constexpr uint64_t kSmallestWindow = kGiB;
constexpr uint64_t kLargestWindow = 256 * kGiB;
constexpr size_t kMostVolumes = 255;  // Each is a partition.

Window::Window(const std::vector<image::Volume>& all) {
  uint64_t end = 0;
  const auto add = [&](image::BlobPlace file, uint64_t size) {
    pieces.push_back({std::exchange(end, end + size), size});
    files.push_back(std::move(file));
  };
  for (const image::Volume& volume : all) {
    const uint64_t begin = end = image::erofs::round_up(end, kMiB);
    Fd metadata = open_at(AT_FDCWD, volume.metadata_path, O_RDONLY);
    add(volume.metadata_path, check(::lseek(metadata.get(), 0, SEEK_END), "size a layer"));
    const std::vector<image::Blob> blobs = image::read_erofs(std::move(metadata)).blobs;
    for (size_t index = 0; index < blobs.size(); ++index)
      add(volume.blobs.at(index), blobs[index].blocks * image::erofs::kBlock);
    volumes.push_back({begin, end - begin});
  }
  if (end > kLargestWindow || all.size() > kMostVolumes) {
    throw Error(Code::limit_exceeded, fmt::format("a microVM's images take at most {} GiB, in {} volumes",
                                                  kLargestWindow / kGiB, kMostVolumes));
  }
  bytes = std::bit_ceil(std::max(end, kSmallestWindow));
}

}  // namespace dsec::backend
