#include "cache/trace.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/units.h"

namespace dsec::cache {
namespace {

// After this line, each recording has one: its author, "whole" or "cut", and its chunks.
constexpr std::string_view kFormat = "dsec trace ";
constexpr std::string_view kHeader = "dsec trace 1";

constexpr size_t kMostRecordings = 3;
constexpr uint64_t kLeastBytes = 4 * kMiB;  // Of the bound on a recording.
constexpr uint64_t kMostPrefetched = 512 * kMiB;
constexpr size_t kLongestRun = 16;       // A reader that needs one of its chunks waits for them all.
constexpr size_t kSortedTogether = 256;  // The more, the fewer reads, and each costs as much as five chunks.

}  // namespace

uint64_t Trace::most_chunks(const store::Pack& pack) {
  // Ordinary work reads little of a base, but much of a small layer such as a checkout.
  const uint64_t share = std::max(pack.bytes / 4, std::min(pack.bytes / 4 * 3, 32 * kMiB));
  return std::clamp(share, kLeastBytes, kMostPrefetched) / store::kChunkBytes;
}

Trace::Trace(store::Pack pack, std::string_view text) : pack_(std::move(pack)) {
  const auto lines = split(text, '\n');
  if (!text.starts_with(kFormat)) return;
  is_foreign_ = lines[0] != kHeader;
  for (const std::string_view line : lines) {
    const auto words = split(line, ' ');
    if (words.size() < 3 || (words[1] != "whole" && words[1] != "cut")) continue;
    Recording recording{std::string(words[0]), words[1] == "cut"};
    for (size_t i = 2; i < words.size() && recording.chunks.size() < most_chunks(pack_); ++i) {
      const auto chunk = parse_number<uint64_t>(words[i]);
      if (chunk && *chunk < pack_.chunks()) recording.chunks.push_back(*chunk);
    }
    add(std::move(recording));
  }
}

std::string Trace::to_text() const {
  std::string text(kHeader);
  for (const Recording& recording : recordings_) {
    text += "\n" + recording.author + (recording.is_cut ? " cut" : " whole");
    for (const uint64_t chunk : recording.chunks) text += " " + std::to_string(chunk);
  }
  return text + "\n";
}

bool Trace::add(Recording recording) {
  if (is_foreign_) return false;
  if (const auto own = std::ranges::find(recordings_, recording.author, &Recording::author);
      own != recordings_.end()) {
    *own = std::move(recording);
    return true;
  }
  if (recordings_.size() == kMostRecordings) return false;
  recordings_.push_back(std::move(recording));
  return true;
}

std::vector<Run> Trace::plan(uint64_t most) const {
  most = std::min(most, most_chunks(pack_));
  // One that was cut may be of a search through the whole disk, so only its start counts, and
  // only for want of a better one.
  const bool are_all_cut = std::ranges::all_of(recordings_, &Recording::is_cut);
  if (are_all_cut) most = std::min(most, std::max(pack_.bytes / 10, kLeastBytes) / store::kChunkBytes);
  std::vector<uint64_t> chunks;
  std::set<uint64_t> seen;
  for (const Recording& recording : recordings_) {
    if (recording.is_cut && !are_all_cut) continue;
    for (const uint64_t chunk : recording.chunks) {
      if (chunks.size() < most && seen.insert(chunk).second) chunks.push_back(chunk);
    }
  }

  std::vector<Run> runs;
  for (size_t start = 0; start < chunks.size(); start += kSortedTogether) {
    const size_t end = std::min(start + kSortedTogether, chunks.size());
    std::set<uint64_t> left(chunks.begin() + start, chunks.begin() + end);
    // Each chunk in its turn, and with it the neighbours whose turn would come soon.
    for (size_t i = start; i < end; ++i) {
      if (left.erase(chunks[i]) == 0) continue;
      Run run{chunks[i], chunks[i] + 1};
      while (run.size() < kLongestRun && left.erase(run.end) > 0) ++run.end;
      while (run.size() < kLongestRun && left.erase(run.first - 1) > 0) --run.first;
      runs.push_back(run);
    }
  }
  return runs;
}

}  // namespace dsec::cache
