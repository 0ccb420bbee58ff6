#include "image/shared_images.h"

#include <condition_variable>

#include "base/error.h"

namespace dsec::image {
namespace {

using namespace std::chrono_literals;

constexpr auto kHeldAfterUse = 5min;
constexpr auto kHousekeepingInterval = 30s;
constexpr auto kRenewalInterval = 24h;

std::vector<Image> images_of(std::vector<Described> all) {
  std::vector<Image> images;
  images.reserve(all.size());
  for (Described& described : all) images.push_back(std::move(described.image));
  return images;
}

}  // namespace

SharedImages::SharedImages(const std::string& directory, const Sharing& sharing,
                           std::function<void()> after_release)
    : objects_(sharing.objects),
      after_release_(std::move(after_release)),
      catalog_(objects_, sharing.node_id),
      metadata_(directory, sharing.metadata_bytes) {
  for (const Described& described : metadata_.held()) {
    holds_.inherit(described);
    names_.remember(described);
  }
  housekeeper_ = std::jthread([this](const std::stop_token& stop) { keep_house(stop); });
}

SharedNames::Meaning SharedImages::resolve(const Reference& reference, bool has_local) {
  // So a restarted node finds its sandboxes' images, with their names gone or the store away.
  if (reference.repository.empty() && !reference.project) {
    if (auto described = holds_.held(reference.digest))
      return std::make_shared<Described>(std::move(*described));
  }
  return names_.resolve(reference,
                        [&](const SharedNames::Meaning& last) { return will_do(last, has_local); });
}

bool SharedImages::will_do(const SharedNames::Meaning& meaning, bool has_local) {
  return meaning ? holds_.has_metadata(meaning->image.digest) : has_local;
}

std::optional<HeldImage> SharedImages::take(const Reference& reference, bool has_local) {
  for (bool is_last_try = false;; is_last_try = true) {
    const SharedNames::Meaning described = resolve(reference, has_local);
    if (!described) return std::nullopt;
    try {
      return HeldImage{described->image, holds_.take(*described)};
    } catch (const Error& error) {
      if (is_last_try || error.code() != Code::image_not_found) throw;
      names_.forget(described->image.name);  // It may have moved to another image.
    }
  }
}

std::optional<Image> SharedImages::find(const Reference& reference, bool has_local) {
  const SharedNames::Meaning described = resolve(reference, has_local);
  return described ? std::optional(described->image) : std::nullopt;
}

Packs SharedImages::packs_of(const Reference& reference) {
  const SharedNames::Meaning described = resolve(reference, false);
  return described ? described->packs : Packs();
}

Nearness SharedImages::nearness(const Reference& reference, bool has_local) {
  if (reference.repository.empty() && !reference.project && holds_.has_metadata(reference.digest))
    return Nearness::at_hand;
  const auto [meaning, is_fresh] = names_.last(reference);
  if (!will_do(meaning, has_local)) return Nearness::far;
  return is_fresh ? Nearness::at_hand : Nearness::to_confirm;
}

std::optional<Image> SharedImages::find_whole(const std::string& name) {
  const std::vector<Described> found = names_.named(name);
  return !found.empty() && found[0].is_whole_in(*objects_) ? std::optional(found[0].image) : std::nullopt;
}

std::vector<Image> SharedImages::look_up(const Reference& reference) {
  return images_of(names_.look_up(reference));
}

std::vector<Image> SharedImages::list() { return images_of(names_.list()); }

void SharedImages::put(const Described& described) {
  const Image& image = described.image;
  catalog_.put(
      {image.name, image.digest, image.created_at, encode(described), described.pack_ids(), image.origin});
  names_.forget(image.name);
}

void SharedImages::erase(const std::string& name) {
  catalog_.erase(name);
  names_.forget(name);
}

std::optional<StoredLayer> SharedImages::conversion(const std::string& source) {
  const auto entry = catalog_.conversion(source);
  if (!entry) return std::nullopt;
  Described described = decode_described(entry->description);
  StoredLayer layer{.info = described.image.layers[0], .claim = catalog_.claim(described.pack_ids())};
  if (!described.is_whole_in(*objects_)) return std::nullopt;
  layer.packs = std::move(described.packs);
  return layer;
}

void SharedImages::put_conversion(const StoredLayer& layer) {
  const Described described{.image = {.layers = {layer.info}}, .packs = layer.packs};
  catalog_.put_conversion(
      {.digest = layer.info.source, .description = encode(described), .packs = described.pack_ids()});
}

store::Collected SharedImages::collect(bool is_dry_run, const std::stop_token& stop) {
  release_unused({});
  return catalog_.collect(is_dry_run, stop);
}

void SharedImages::release_unused(Holds::Clock::duration time) {
  holds_.release_unused(time);
  metadata_.trim();
  after_release_();
}

void SharedImages::keep_house(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  Holds::Clock::time_point renew_at;
  while (!never.wait_for(lock, stop, kHousekeepingInterval, [&] { return stop.stop_requested(); })) {
    try {
      if (Holds::Clock::now() >= renew_at) {
        holds_.renew();
        renew_at = Holds::Clock::now() + kRenewalInterval;
      }
      release_unused(kHeldAfterUse);
    } catch (const std::exception&) {
      renew_at = {};  // Until the store is back, what is held stays so.
    }
  }
}

}  // namespace dsec::image
