#include "tree/holes.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace dsec::tree {

void HoleBudget::spend(uint64_t bytes, std::string_view path) {
  if (bytes > left_) {
    throw Error(Code::limit_exceeded, quote(path) + " takes the holes in sparse files past 16 GiB");
  }
  left_ -= bytes;
}

void write_zeros(Sink& sink, uint64_t count) {
  const std::string zeros(std::min(count, 64 * kKiB), '\0');
  while (count > 0) {
    const std::string_view piece = std::string_view(zeros).substr(0, count);
    sink.write(piece);
    count -= piece.size();
  }
}

bool all_zeros(std::string_view data) {
  return data.empty() || (data[0] == 0 && std::memcmp(data.data(), data.data() + 1, data.size() - 1) == 0);
}

}  // namespace dsec::tree
