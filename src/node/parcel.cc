#include "node/parcel.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <boost/json.hpp>

#include "base/on_failure.h"
#include "base/text.h"
#include "digest/sha256.h"
#include "image/snapshots.h"
#include "node/record_form.h"
#include "store/parcel_files.h"

namespace dsec::node {
namespace {

using store::ParcelFiles;

constexpr uint64_t kParcelVersion = 1;

store::Objects& store_for_parcels(Services& services) {
  store::Objects* const objects = services.images.shared_objects();
  if (objects == nullptr)
    throw Error(Code::unsupported, "a move needs a shared store, and this node has none");
  return *objects;
}

// Boost.JSON has exceptions of its own for a field that is missing or of another type.
template <typename Read>
auto with_manifest(const boost::json::object& manifest, const Read& read) try {
  const auto version = manifest.at("version").to_number<uint64_t>();
  if (version > kParcelVersion) {
    throw Error(Code::unreadable_data,
                fmt::format("the parcel has format {}, and this dsec reads format {}; use a newer dsec",
                            version, kParcelVersion));
  }
  return read();
} catch (const std::logic_error&) {
  throw Error(Code::unreadable_data, "the parcel's manifest is damaged");
} catch (const boost::system::system_error&) {
  throw Error(Code::unreadable_data, "the parcel's manifest is damaged");
}

ParcelFiles::Address address_in(const boost::json::object& manifest) {
  return {std::string(manifest.at("directory").as_string()), std::string(manifest.at("secret").as_string())};
}

// So that a move which can't succeed costs no upload.
void require_shared_images(image::Store& images, const std::vector<std::string>& digests) {
  for (const std::string& digest : digests) {
    if (std::ranges::any_of(images.look_up(digest), &image::Image::is_shared)) continue;
    throw Error(Code::image_not_found, "its image " + digest + " is not in the shared store, or has gone");
  }
}

backend::Origin origin_by_digests(backend::Backend& backend, const std::vector<std::string>& digests) try {
  return backend.origin_of(digests);
} catch (const Error& error) {
  if (error.code() != Code::image_not_found) throw;
  throw error.within("one of its images has gone from the shared store");
}

boost::json::object save_snapshot(image::Snapshots& pool, const image::Snapshot& snapshot,
                                  ParcelFiles& parcel) {
  boost::json::object files;
  for (const image::FilePool::Pin& pin : snapshot.pins) {
    if (!files.contains(*pin))
      files[*pin] = parcel.add(open_at(AT_FDCWD, pool.path_of(*pin), O_RDONLY).get());
  }
  return {{"id", snapshot.id}, {"files", std::move(files)}};
}

std::shared_ptr<const image::Snapshot> fetch_snapshot(image::Snapshots& pool, const boost::json::value& saved,
                                                      const ParcelFiles& parcel) {
  std::vector<image::FilePool::Pin> pins;
  for (const auto& each : saved.at("files").as_object()) {
    const std::string name(each.key());
    if (!is_sha256_hex(name)) throw Error(Code::unreadable_data, "the parcel has a file " + quote(name));
    pins.push_back(pool.take_in(name, [&](int file) { parcel.fetch(each.value(), file); }));
  }
  return pool.open(std::string(saved.at("id").as_string()));
}

}  // namespace

Record record_in(const boost::json::object& manifest) {
  Record record = with_manifest(manifest, [&] { return record_from_json(manifest.at("record")); });
  if (!record.id.starts_with("sb-")) throw Error(Code::unreadable_data, quote(record.id) + " is no id");
  name_or_random("a sandbox's id", record.id);  // It becomes a file's name.
  validate(record.spec);
  return record;
}

boost::json::object write_parcel(Services& services, const Parcel& parcel, const WantCheck& require_wanted) {
  const ParcelFiles::Address address = ParcelFiles::new_address(parcel.record.id);
  ParcelFiles files(store_for_parcels(services), address, require_wanted);
  require_shared_images(services.images, parcel.record.image_digests);
  const OnFailure undo([&] { files.discard(); });
  boost::json::object manifest{{"version", kParcelVersion},
                               {"directory", address.directory},
                               {"secret", address.secret},
                               {"record", record_to_json(parcel.record)},
                               {"precedents", boost::json::value_from(parcel.past.precedents)},
                               {"timeouts", parcel.past.timeouts},
                               {"cut_outputs", parcel.past.cut_outputs}};
  const backend::Origin& origin = parcel.origin;
  manifest["log"] = files.add(parcel.log.get(), parcel.log_bytes);
  if (origin.snapshot)
    manifest["snapshot"] = save_snapshot(services.images.snapshots(), *origin.snapshot, files);
  if (origin.capture) manifest["guest"] = services.backend.save_guest(origin, files);
  require_wanted();
  return manifest;
}

Parcel read_parcel(Services& services, const boost::json::object& manifest, const WantCheck& require_wanted) {
  return with_manifest(manifest, [&] {
    const ParcelFiles files(store_for_parcels(services), address_in(manifest), require_wanted);
    Parcel parcel{.record = record_in(manifest)};
    parcel.past = {boost::json::value_to<std::vector<int64_t>>(manifest.at("precedents")),
                   manifest.at("timeouts").to_number<uint64_t>(),
                   manifest.at("cut_outputs").to_number<uint64_t>()};
    backend::Origin& origin = parcel.origin =
        origin_by_digests(services.backend, parcel.record.image_digests);
    if (parcel.record.spec.is_vm())
      origin.capture = services.backend.fetch_guest(manifest.at("guest").as_object(), *origin.stack, files);
    if (!parcel.record.spec.is_vm() || manifest.contains("snapshot"))
      origin.snapshot = fetch_snapshot(services.images.snapshots(), manifest.at("snapshot"), files);
    parcel.log = services.logs.make_draft();
    files.fetch(manifest.at("log"), parcel.log.get());
    return parcel;
  });
}

void remove_parcel(Services& services, const boost::json::object& manifest) {
  with_manifest(manifest, [&] { ParcelFiles(store_for_parcels(services), address_in(manifest)).discard(); });
}

}  // namespace dsec::node
