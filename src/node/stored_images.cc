#include "node/stored_images.h"

#include "base/on_failure.h"
#include "base/text.h"
#include "image/reference.h"
#include "node/services.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr async::Duration kRecountInterval = std::chrono::minutes(5);
constexpr size_t kEntriesPerTurn = 1024;

iam::Amounts bytes_stored(int64_t bytes) {
  iam::Amounts amounts{};
  amounts[iam::kStoredBytes] = bytes;
  return amounts;
}

}  // namespace

StoredImages::StoredImages(Services& services) : services_(services) { services.images.set_accountant(this); }

StoredImages::~StoredImages() { services_.images.set_accountant(nullptr); }

StoredImages::Entry StoredImages::entry_of(const image::Image& image) {
  Entry entry{{image::project_in(image.name), image.makers}};
  for (const image::LayerInfo& layer : image.layers)
    entry.layers[layer.digest] = static_cast<int64_t>(layer.metadata_bytes + layer.data_bytes);
  return entry;
}

Task<> StoredImages::count() {
  if (!counted_at_) co_await recount(async::kForever);
  // As often as leaves the store alone for nine tenths of the time.
  if (is_stale_ && async::Clock::now() >= counted_at_.value() + 9 * count_took_) co_await recount({});
  if (!services_.images.is_shared() || async::Clock::now() < recounts_at_) co_return;
  recounts_at_ = async::Clock::now() + kRecountInterval;
  services_.loop.spawn(recount_unasked());
}

Task<> StoredImages::recount_unasked() {
  try {
    co_await recount(kRecountInterval / 2);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the last count stands.
  }
}

Task<> StoredImages::recount(async::Duration if_older_than) {
  const async::Turnstile::Place place = co_await counts_.enter();
  if (counted_at_ && async::Clock::now() - *counted_at_ < if_older_than) co_return;
  const async::Clock::time_point began = async::Clock::now();
  is_stale_ = false;
  changed_ = changing_;
  const OnFailure also([this] { changed_.reset(); });
  std::map<std::string, std::optional<Entry>> found;
  co_await services_.image_lookups.run([&] {
    for (const image::Image& image : services_.images.list()) found[image.name] = entry_of(image);
  });
  for (const auto& [name, entry] : entries_) found.try_emplace(name);
  size_t done = 0;
  for (auto& [name, entry] : found) {
    if (!changed_->contains(name)) exchange(name, std::move(entry));
    if (++done % kEntriesPerTurn == 0) co_await async::yield();
  }
  changed_.reset();
  counted_at_ = async::Clock::now();
  count_took_ = *counted_at_ - began;
}

Task<> StoredImages::require_room(const iam::Owner& owner) {
  if (services_.iam.ledger().quota_of(owner)[iam::kStoredBytes] == iam::kUnlimited) co_return;
  co_await count();
  services_.iam.ledger().require_room(owner, bytes_stored(1));
}

Task<std::vector<std::string>> StoredImages::names_within(const std::string& project) {
  const auto is_within = [&](const std::string& name) {
    return iam::is_within(image::project_in(name), project);
  };
  while (std::ranges::any_of(changing_, is_within)) co_await async::sleep_for(std::chrono::milliseconds(20));
  const async::Duration age = services_.images.is_shared() ? async::Duration::zero() : async::kForever;
  co_await recount(age);
  std::vector<std::string> names;
  for (auto at = entries_.lower_bound(project); at != entries_.end() && at->first.starts_with(project);
       ++at) {
    if (is_within(at->first)) names.push_back(at->first);
  }
  co_return names;
}

// The charge comes before the write, so that two writes can't both take the last room.
void StoredImages::change(const std::string& name, const image::Image* image, const image::Maker& maker,
                          const std::function<void()>& work) {
  std::optional<Entry> entry = image == nullptr ? std::nullopt : std::optional(entry_of(*image));
  services_.loop.block_on(begin_change(name, entry, maker.realm));
  const OnFailure undo([&] { services_.loop.block_on(end_change(name, &entry)); });
  work();
  services_.loop.block_on(end_change(name, nullptr));
}

// Leaves the old entry in `entry`.
Task<> StoredImages::begin_change(const std::string& name, std::optional<Entry>& entry,
                                  const std::string& realm) {
  if (entry && services_.iam.ledger().quota_of(entry->owner)[iam::kStoredBytes] != iam::kUnlimited)
    co_await count();
  std::optional<Entry> old = exchange(name, std::nullopt);
  try {
    if (entry) require_room_for(*entry, realm);
  } catch (const Error&) {
    exchange(name, std::move(old));
    throw;
  }
  exchange(name, std::exchange(entry, std::move(old)));
  changing_.insert(name);
  if (changed_) changed_->insert(name);
}

Task<> StoredImages::end_change(const std::string& name, std::optional<Entry>* undo) {
  if (undo != nullptr) exchange(name, std::move(*undo));
  changing_.erase(name);
  co_return;
}

void StoredImages::require_room_for(const Entry& entry, const std::string& realm) const {
  const std::string& project = entry.owner.project;
  if (services_.iam.directory().project(project).id != realm)
    throw Error(Code::not_found, "the project " + quote(project) + " has been removed");
  const auto shelf = shelves_.find(entry.owner);
  int64_t need = 0;
  for (const auto& [digest, bytes] : entry.layers) {
    if (shelf == shelves_.end() || !shelf->second.uses.contains(digest)) need += bytes;
  }
  services_.iam.ledger().require_room(entry.owner, bytes_stored(need));
}

std::optional<StoredImages::Entry> StoredImages::exchange(const std::string& name,
                                                          std::optional<Entry> entry) {
  std::optional<Entry> old;
  if (auto node = entries_.extract(name)) old = std::move(node.mapped());
  if (entry && entry != old) shelve(*entry, true);
  if (old && entry != old) shelve(*old, false);
  if (entry) entries_.emplace(name, std::move(*entry));
  return old;
}

void StoredImages::shelve(const Entry& entry, bool is_added) {
  Shelf& shelf = shelves_[entry.owner];
  if (!shelf.charge) shelf.charge = services_.iam.ledger().force({entry.owner}, {});
  int64_t total = shelf.charge->amounts()[iam::kStoredBytes];
  for (const auto& [digest, bytes] : entry.layers) {
    Use& use = shelf.uses.try_emplace(digest, Use{bytes}).first->second;
    if (is_added && use.images++ == 0) total += use.bytes;
    if (is_added || --use.images > 0) continue;
    total -= use.bytes;
    shelf.uses.erase(digest);
  }
  shelf.charge->force(bytes_stored(total));
  if (shelf.uses.empty()) shelves_.erase(entry.owner);
}

}  // namespace dsec::node
