#include "node/image_calls.h"

#include "base/accounts.h"
#include "base/text.h"
#include "image/disk.h"
#include "image/reference.h"
#include "node/original_view.h"
#include "oci/archive.h"
#include "tar/tar.h"
#include "tree/relay.h"

namespace dsec::node {

namespace {

using async::Task;

constexpr size_t kTellingBytes = 2048;

class Reowner : public tree::Relay {
 public:
  Reowner(tree::Sink& sink, const std::string& owner) : Relay(sink) {
    const auto ids = split(owner, ':');
    const auto uid = parse_number<uint32_t>(ids.front());
    const auto gid = parse_number<uint32_t>(ids.back());
    if (ids.size() > 2 || !uid || !gid || std::max(*uid, *gid) >= kSandboxIds) {
      throw Error(Code::invalid_argument,
                  "owner must be UID or UID:GID, in numbers below 2^30, not " + quote(owner));
    }
    uid_ = *uid;
    gid_ = *gid;
  }

  void begin(const tree::Entry& entry) override {
    tree::Entry owned = entry;
    owned.uid = uid_;
    owned.gid = gid_;
    Relay::begin(owned);
  }

 private:
  uint32_t uid_;
  uint32_t gid_;
};

// qcow2, a boot sector, or ext4.
bool begins_as_disk(std::string head) {
  head.resize(kTellingBytes);
  return head.starts_with("QFI\xfb") || head.substr(510, 2) == "\x55\xaa" ||
         head.substr(1080, 2) == "\x53\xef";
}

void read_tar_or_name_disk(const tar::Input& input, tree::Sink& sink) {
  std::string head;
  try {
    tar::read(
        [&](std::span<char> buffer) {
          const size_t count = input(buffer);
          head.append(buffer.data(), std::min(count, kTellingBytes - head.size()));
          return count;
        },
        sink);
  } catch (const Error& error) {
    if (error.code() != Code::invalid_archive || !begins_as_disk(head)) throw;
    throw Error(error.code(),
                std::string(error.what()) + "; if it is a VM's disk, import it with --disk, or disk=True");
  }
}

image::Image import_tree_or_archive(Services& services, const NewImage& made, const image::Source& source) {
  image::name_for_new_image(made.name);  // Refused before the upload, which may take minutes.
  const std::unique_ptr<image::Staged> tree = services.images.stage("/", made.maker.bounded(source));
  if (auto image =
          oci::import_archive(services.images, made.name, *tree, made.maker, services.stopping.get_token()))
    return *image;
  return services.images.import(made.name, *tree, made.maker);
}

}  // namespace

Task<image::Image> import_image(Services& services, const ImportSpec& spec, async::Input& tar) {
  if (is_under_mount_point(spec.at)) {
    throw Error(Code::invalid_argument,
                "at can't be " + quote(spec.at) + ": a sandbox's own /dev, /proc and /sys would hide it");
  }
  if (spec.is_disk && (spec.at != "/" || spec.owner))
    throw Error(Code::invalid_argument, "a disk takes no at or owner");
  const tar::Input input = [&](std::span<char> buffer) { return services.loop.block_on(tar.read(buffer)); };
  const image::Source source = [&](tree::Sink& sink) {
    if (!spec.owner) return read_tar_or_name_disk(input, sink);
    Reowner reowner(sink, *spec.owner);
    tar::read(input, reowner);
  };
  image::Image image;
  co_await services.imports.run([&] {
    const bool is_plain_tree = spec.at != "/" || spec.owner;
    image = spec.is_disk    ? services.backend.import_disk(spec.image.name, input, spec.image.maker)
            : is_plain_tree ? services.images.import(spec.image.name, spec.at, source, spec.image.maker)
                            : import_tree_or_archive(services, spec.image, source);
    services.backend.release_removed_images();  // The name may have belonged to another image.
  });
  co_return image;
}

Task<image::Image> find_image(Services& services, const std::string& reference) {
  image::Image image;
  co_await services.image_lookups.run([&] { image = services.images.find(reference); });
  co_return image;
}

Task<std::vector<uint64_t>> measure_layers(Services& services, const image::Image& image) {
  std::vector<uint64_t> bytes;
  co_await services.image_lookups.run([&] {
    bytes = services.images.bytes_at_hand(
        image, [&](const store::Pack& pack) { return services.backend.bytes_in_cache(pack); });
  });
  co_return bytes;
}

Task<image::Image> name_image(Services& services, const std::string& reference, const NewImage& made) {
  image::Image named;
  co_await services.imports.run([&] {
    image::Store& store = services.images;
    const auto stack = store.stack({reference});
    const image::Image& image = stack->images[0];
    if (image::use_of(image) != image::Use::files)
      throw Error(Code::unsupported, "a VM's disk takes no second name; import or pack it under that");
    named = store.assemble(made.name, store.layers_of(*stack, 1),
                           {image.defaults, image.origin, image.platform, image.extras, image.base_layers},
                           made.maker);
    services.backend.release_removed_images();  // The name may have belonged to another image.
  });
  co_return named;
}

Task<image::Image> remove_image(Services& services, const std::string& reference) {
  image::Image image;
  co_await services.image_lookups.run([&] {
    image = services.images.remove(reference);
    services.backend.release_removed_images();
  });
  co_return image;
}

Task<std::vector<image::Image>> list_images(Services& services) {
  std::vector<image::Image> images;
  co_await services.image_lookups.run([&] { images = services.images.list(); });
  co_return images;
}

Task<store::Collected> collect_garbage(Services& services, bool is_dry_run) {
  store::Collected collected;
  co_await services.collections.run([&] {
    collected = services.images.collect(is_dry_run, services.stopping.get_token());
    if (!is_dry_run) services.backend.release_removed_images();
  });
  co_return collected;
}

}  // namespace dsec::node
