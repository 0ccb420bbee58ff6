#include "oci/layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/on_failure.h"
#include "base/text.h"
#include "base/units.h"
#include "store/parallel.h"

namespace dsec::oci {
namespace {

using image::kMostLayers;

constexpr size_t kLayersAtOnce = 4;

void skip_rest(const tar::Input& input) {
  std::string buffer(256 * kKiB, '\0');
  while (input(buffer) > 0) {
  }
}

void unpack(const tar::Input& input, const std::string& diff_id, tree::Sink& sink) {
  Sha256 hash;
  bool has_input_failed = false;
  const tar::Input watched = [&](std::span<char> buffer) {
    const OnFailure note([&] { has_input_failed = true; });
    return input(buffer);
  };
  try {
    tar::read_layer(watched, sink, [&](std::string_view bytes) { hash.add(bytes); });
  } catch (const Error& error) {
    if (has_input_failed || error.fault() == Fault::platform) throw;
    // Damage on the way looks the same, until the digest tells.
    skip_rest(input);
    if (error.code() == Code::invalid_archive) throw Error(Code::invalid_image, error.what());
    throw;
  }
  skip_rest(input);
  const std::string found = std::string(kDigestPrefix) + to_hex(hash.finish());
  if (found == diff_id) return;
  throw Error(Code::digest_mismatch,
              fmt::format("its tar has the digest {}, and the image's config says {}", found, diff_id))
      .blamed_on(Fault::request);
}

image::Layer convert(image::Store& store, Blobs& blobs, const Descriptor& blob, const std::string& diff_id,
                     Job& job) {
  uint64_t counted = 0;
  const auto count_up_to = [&](uint64_t bytes) {
    if (bytes > counted) job.bytes_done += bytes - std::exchange(counted, bytes);
  };
  image::Layer layer;
  blobs.with_tries([&](size_t failed) {
    job.check();
    const image::Source source = [&](tree::Sink& sink) {
      CheckedBlob checked(blobs.open(blob, failed), blob);
      const tar::Input input = [&](std::span<char> buffer) {
        job.check();
        const size_t count = checked.read(buffer);
        count_up_to(checked.bytes_read());
        return count;
      };
      unpack(input, diff_id, sink);
    };
    layer = store.convert(diff_id, source, job.reuse, job.maker);
  });
  count_up_to(blob.size);
  ++job.layers_done;
  return layer;
}

}  // namespace

std::vector<image::Layer> convert_layers(image::Store& store, Blobs& blobs,
                                         const std::vector<Descriptor>& layers, const Config& config,
                                         Job& job) {
  if (layers.size() != config.diff_ids.size()) {
    throw Error(Code::invalid_image, fmt::format("its manifest lists {} layers, and its config {}",
                                                 layers.size(), config.diff_ids.size()));
  }
  if (layers.size() > kMostLayers) {
    throw Error(Code::limit_exceeded,
                fmt::format("it has {} layers, and the most is {}", layers.size(), kMostLayers));
  }
  for (const Descriptor& layer : layers) job.bytes_total += layer.size;
  job.layers_total = layers.size();

  // The largest decides when the pull ends, so it goes first.
  std::vector<size_t> order(layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t i) { return layers[i].size; });

  std::vector<image::Layer> converted(layers.size());
  std::optional<Error> failure;
  store::in_parallel(order.size(), kLayersAtOnce, [&](size_t turn) {
    const size_t i = order[turn];
    try {
      converted[i] = convert(store, blobs, layers[i], config.diff_ids[i], job);
    } catch (const std::exception&) {
      if (!job.is_cancelled.exchange(true)) failure = current_error().within(fmt::format("layer {}", i + 1));
    }
  });
  if (failure) throw Error(*failure);
  job.check();
  return converted;
}

}  // namespace dsec::oci
