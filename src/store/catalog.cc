#include "store/catalog.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <mutex>

#include "base/error.h"
#include "base/on_failure.h"
#include "base/text.h"
#include "store/collector.h"
#include "store/lease.h"
#include "store/pack.h"

namespace dsec::store {
namespace {

constexpr int64_t kHoldLife = 30 * 24 * 3600;
constexpr size_t kMostNameBytes = 512;

using Clock = std::chrono::steady_clock;

// A pull that fails drops a claim for each layer, and must not wait for an absent store each time.
struct LeasedClaim : Catalog::Claim {
  ~LeasedClaim() override {
    if (!lease) return;
    if (Clock::now() < away_until->load()) lease->leave();
    if (!lease->end()) *away_until = Clock::now() + std::chrono::seconds(10);
  }

  std::shared_ptr<Lease> lease;
  std::shared_ptr<std::atomic<Clock::time_point>> away_until;
};

std::optional<Entry> entry_of(std::optional<Record> record) {
  if (!record) return std::nullopt;
  return std::move(record->entry);
}

std::vector<Entry> read_names(Objects& objects, const std::vector<Listed>& listed) {
  std::vector<Entry> entries;
  for (std::optional<Record>& record : read_records(objects, listed)) {
    if (record) entries.push_back(std::move(record->entry));
  }
  std::ranges::sort(entries, {}, &Entry::name);
  return entries;
}

}  // namespace

class Catalog::Impl {
 public:
  Impl(std::shared_ptr<Objects> shared, const std::string& node_id)
      : objects(std::move(shared)), holds("holds/" + node_id) {}

  void remember(const std::shared_ptr<Lease>& lease, const std::vector<std::string>& packs) {
    const std::lock_guard lock(mutex_);
    std::erase_if(claims_, [](const auto& claim) { return claim.first.expired(); });
    claims_.emplace_back(lease, packs);
  }

  std::vector<std::shared_ptr<Lease>> claims_on(const std::vector<std::string>& packs) {
    std::vector<std::shared_ptr<Lease>> found;
    const std::lock_guard lock(mutex_);
    for (const auto& [lease, claimed] : claims_) {
      if (!have_common(packs, claimed)) continue;
      if (std::shared_ptr<Lease> alive = lease.lock()) found.push_back(std::move(alive));
    }
    return found;
  }

  const std::shared_ptr<Objects> objects;
  const std::string holds;
  const std::shared_ptr<std::atomic<Clock::time_point>> away_until =
      std::make_shared<std::atomic<Clock::time_point>>();

 private:
  std::mutex mutex_;
  std::vector<std::pair<std::weak_ptr<Lease>, std::vector<std::string>>> claims_;
};

Catalog::Catalog(std::shared_ptr<Objects> objects, std::string node_id)
    : impl_(std::make_unique<Impl>(std::move(objects), node_id)) {}

Catalog::~Catalog() = default;

std::optional<Entry> Catalog::named(const std::string& name) {
  return entry_of(read_record(*impl_->objects, name_key(name)));
}

// The index may be behind, so only the names themselves count.
std::vector<Entry> Catalog::with_digest(const std::string& digest) {
  std::vector<Listed> listed = list_hashed(*impl_->objects, "digests/" + hex_of(digest));
  for (Listed& object : listed) object.key = "names" + object.key.substr(object.key.rfind('/'));
  std::vector<Entry> entries = read_names(*impl_->objects, listed);
  std::erase_if(entries,
                [&](const Entry& entry) { return entry.digest != digest && entry.origin != digest; });
  return entries;
}

std::vector<Entry> Catalog::all() {
  return read_names(*impl_->objects, list_hashed(*impl_->objects, "names"));
}

std::optional<Entry> Catalog::conversion(const std::string& digest) {
  return entry_of(read_record(*impl_->objects, "layers/" + hex_of(digest)));
}

std::unique_ptr<Catalog::Claim> Catalog::claim(const std::vector<std::string>& packs) {
  auto claim = std::make_unique<LeasedClaim>();
  claim->away_until = impl_->away_until;
  const int64_t life = std::llround(20 * impl_->objects->patience()) + 2;
  claim->lease = std::make_shared<Lease>(impl_->objects, "claims", packs, life);
  wait_for_collectors(*impl_->objects, packs);
  impl_->remember(claim->lease, packs);
  return claim;
}

void Catalog::put(const Entry& image) {
  if (image.name.empty() || image.name.size() > kMostNameBytes) {
    throw Error(Code::invalid_argument, "a name in the store has from 1 to 512 bytes");
  }
  Objects& objects = *impl_->objects;
  const std::vector<std::string> indexes = index_keys(image);
  std::unique_ptr<Claim> again;
  const auto is_safe = [&](const auto& lease) { return lease->lasts(4 * objects.patience()); };
  if (!std::ranges::all_of(impl_->claims_on(image.packs), is_safe)) {
    again = claim(image.packs);
    for (const std::string& id : image.packs) {
      if (objects.stat(Pack{id}.key())) continue;
      throw Error(Code::store_unavailable, "the store was away for so long that a layer of " +
                                               quote(image.name) +
                                               " was collected before the image was whole");
    }
  }
  for (const std::string& index : indexes) {
    write_record(objects, index,
                 {.entry = {.name = image.name, .digest = image.digest, .packs = image.packs}});
  }
  const OnFailure keep_the_packs([&] {
    for (const auto& lease : impl_->claims_on(image.packs)) lease->leave();
  });
  write_record(objects, name_key(image.name), {image});
}

void Catalog::put_conversion(const Entry& layer) {
  write_record(*impl_->objects, "layers/" + hex_of(layer.digest), {layer});
}

void Catalog::erase(const std::string& name) { impl_->objects->remove(name_key(name)); }

void Catalog::hold(const std::string& key, const std::vector<std::string>& packs) {
  write_record(*impl_->objects, impl_->holds + "/" + key, {.entry = {.packs = packs}, .life = kHoldLife});
  wait_for_collectors(*impl_->objects, packs);
}

void Catalog::release(const std::string& key) { impl_->objects->remove(impl_->holds + "/" + key); }

std::vector<std::string> Catalog::held() {
  std::vector<std::string> keys;
  for (const Listed& object : impl_->objects->list(impl_->holds)) {
    keys.push_back(object.key.substr(impl_->holds.size() + 1));
  }
  return keys;
}

Collected Catalog::collect(bool is_dry_run, const std::stop_token& stop) {
  return collect_garbage(impl_->objects, is_dry_run, stop);
}

}  // namespace dsec::store
