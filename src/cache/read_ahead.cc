#include "cache/read_ahead.h"

#include <algorithm>

namespace dsec::cache {
namespace {

// The kernel's own read-ahead makes a small file's reader look sequential for this many chunks.
constexpr uint64_t kShortestStream = 4;
// Its reads can come a little out of order.
constexpr uint64_t kSlack = 2;

}  // namespace

Run ReadAhead::note_read(Run read, uint64_t most) {
  auto* found = std::ranges::find_if(streams_, [&](const Stream& stream) {
    return stream.read.size() > 0 && read.first <= stream.read.end && read.end + kSlack > stream.read.end;
  });
  if (found == streams_.end()) *--found = {read};
  std::rotate(streams_.begin(), found, found + 1);
  Stream& stream = streams_.front();
  stream.read.end = std::max(stream.read.end, read.end);
  stream.fetched_to = std::max(stream.fetched_to, stream.read.end);

  const uint64_t lead = std::min(stream.read.size() / 2, most);
  // Only when half of the lead is used up, so that the requests are large.
  if (stream.read.size() < kShortestStream || stream.fetched_to - stream.read.end > lead / 2) return {};
  const Run ahead{stream.fetched_to, stream.read.end + lead};
  stream.fetched_to = ahead.end;
  return ahead;
}

}  // namespace dsec::cache
