#include "image/replication.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "image/description.h"
#include "store/pack_copy.h"

namespace dsec::image {
namespace {

class Replicator {
 public:
  Replicator(const std::shared_ptr<store::Objects>& from, const std::shared_ptr<store::Objects>& to,
             const std::string& node_id, std::stop_token stop, std::string scratch_directory)
      : source(from, node_id),
        target(to, node_id),
        from_(*from),
        to_(*to),
        stop_(std::move(stop)),
        scratch_directory_(std::move(scratch_directory)) {}

  // Null if the image was removed and collected since its record was read.
  std::optional<uint64_t> copy(const store::Entry& entry) {
    const Described described = decode_described(entry.description);
    const auto kept_in_source = source.claim(entry.packs);
    if (!described.is_whole_in(from_) && !is_same(source.named(entry.name), entry)) return std::nullopt;
    const auto kept_in_target = target.claim(entry.packs);
    uint64_t bytes = 0;
    for (const auto& [sha256, pack] : described.packs)
      bytes += store::copy_pack(from_, to_, pack, scratch_directory_, stop_);
    if (!is_same(target.named(entry.name), entry)) target.put(entry);
    return bytes;
  }

  void require_wanted() const {
    if (stop_.stop_requested()) throw Error(Code::unavailable, "the copy was stopped");
  }

  store::Catalog source;
  store::Catalog target;

 private:
  static bool is_same(const std::optional<store::Entry>& found, const store::Entry& entry) {
    return found && found->description == entry.description && found->created_at == entry.created_at;
  }

  store::Objects& from_;
  store::Objects& to_;
  std::stop_token stop_;
  std::string scratch_directory_;
};

using PackSizes = std::map<std::string, uint64_t>;  // By id.

PackSizes pack_sizes_of(std::span<const store::Entry> entries) {
  PackSizes sizes;
  for (const store::Entry& entry : entries) {
    for (const auto& [sha256, pack] : decode_described(entry.description).packs)
      sizes[pack.id] = pack.stored_bytes;
  }
  return sizes;
}

uint64_t bytes_beyond(const PackSizes& wanted, const PackSizes& had) {
  uint64_t bytes = 0;
  for (const auto& [id, size] : wanted) bytes += had.contains(id) ? 0 : size;
  return bytes;
}

// Ties go by digest, so that the same counts give the same choice.
Uses most_used_first(const Uses& uses) {
  std::map<std::string, uint64_t> sums;
  for (const auto& [digest, count] : uses) sums[digest] += count;
  Uses ranked(sums.begin(), sums.end());
  std::ranges::stable_sort(ranked, std::greater(), &Uses::value_type::second);
  return ranked;
}

}  // namespace

uint64_t copy_image(const std::shared_ptr<store::Objects>& from, const std::shared_ptr<store::Objects>& to,
                    const std::string& node_id, const std::string& name, const std::stop_token& stop,
                    const std::string& scratch_directory) {
  Replicator replicator(from, to, node_id, stop, scratch_directory);
  while (const std::optional<store::Entry> entry = replicator.source.named(name)) {
    if (const std::optional<uint64_t> bytes = replicator.copy(*entry)) return *bytes;
  }
  throw Error(Code::image_not_found, "there is no image " + quote(name) + " in the shared store");
}

Filled fill_store(const std::shared_ptr<store::Objects>& from, const std::shared_ptr<store::Objects>& to,
                  const std::string& node_id, const Uses& uses, uint64_t most_bytes,
                  const std::stop_token& stop, const std::string& scratch_directory) {
  if (store::are_one_store(*from, *to))
    throw Error(Code::invalid_argument, "the store to fill is the same store that the images come from");
  Replicator replicator(from, to, node_id, stop, scratch_directory);
  std::map<std::string, std::vector<store::Entry>> by_digest;
  for (store::Entry& entry : replicator.source.all()) by_digest[entry.digest].push_back(std::move(entry));

  Filled filled;
  PackSizes chosen_packs;
  std::set<std::string> chosen_names;
  for (const auto& [digest, count] : most_used_first(uses)) {
    const std::vector<store::Entry>& entries = by_digest[digest];
    if (bytes_beyond(pack_sizes_of(entries), chosen_packs) > most_bytes - filled.total_bytes) continue;
    for (const store::Entry& entry : entries) {
      const std::optional<uint64_t> copied = replicator.copy(entry);
      if (!copied) continue;
      const PackSizes packs = pack_sizes_of({&entry, 1});
      filled.images.push_back({entry.name, digest, count, bytes_beyond(packs, {})});
      filled.copied_bytes += *copied;
      filled.total_bytes += bytes_beyond(packs, chosen_packs);
      chosen_packs.insert(packs.begin(), packs.end());
      chosen_names.insert(entry.name);
    }
  }
  // Last, so that no pack which a chosen image shares is collected and copied again.
  for (const store::Entry& entry : replicator.target.all()) {
    replicator.require_wanted();
    if (chosen_names.contains(entry.name)) continue;
    replicator.target.erase(entry.name);
    filled.removed.push_back(entry.name);
  }
  replicator.target.collect(false, stop);
  return filled;
}

}  // namespace dsec::image
