#include "builder/workshop.h"

#include <fmt/format.h>

#include "base/text.h"
#include "digest/sha256.h"
#include "image/disk.h"
#include "oci/names.h"

namespace dsec::builder {
namespace {

using async::Task;

// Conversions of Docker layers have their keys beside these. No tar is as short as the hash that is hashed.
std::string key_of(const Ingredients& ingredients) {
  Sha256 hash;
  hash.add("dsec step 1\n");
  for (const std::string& each : ingredients) hash.add(fmt::format("{} ", each.size())).add(each);
  return std::string(kDigestPrefix) + sha256_hex(hash.finish());
}

Task<> ignore(const oci::Progress& /*progress*/) { co_return; }

}  // namespace

void Workshop::cancel() {
  is_cancelled_ = true;
  pulling_.request();
  if (const auto running = sandbox.lock())
    running->end(node::EndReason::cancelled, "its build was cancelled");
}

void Workshop::check() const {
  if (services().stopping.stop_requested()) throw Error(Code::unavailable, "the node is stopping");
  if (is_cancelled_) throw async::client_hung_up();
}

void Workshop::report(std::string_view state) const {
  check();
  const StepReport report{step_->line, step_->title(), state};
  services().loop.block_on(audience_.report(report));
}

image::Layer Workshop::layer_for(const Ingredients& ingredients,
                                 const std::function<image::Layer()>& make) const {
  const std::string key = spec.maker.own_key(key_of(ingredients));
  std::optional<image::KeyedMutex::Lock> once;
  if (spec.uses_cache) {
    image::Layer known = store().recall(key);
    if (!known) {
      bool has_said_so = false;
      once.emplace(facilities.steps, key,
                   [&] { std::exchange(has_said_so, true) ? check() : report("waiting"); });
      known = store().recall(key);
    }
    if (known) {
      once.reset();
      report("cached");
      return known;
    }
  }
  report("running");
  image::Layer layer = make();
  store().remember(key, layer);
  once.reset();
  report("done");
  return layer;
}

Task<> Workshop::pull(const std::string& reference, const image::Maker& maker) {
  const oci::PullRequest request{.image = reference, .credentials = spec.credentials, .maker = maker};
  const node::ReportProgress unheard = ignore;
  co_await services().pulls.pull(request, unheard, pulling_);
}

std::shared_ptr<const image::Stack> Workshop::find_image(const std::string& written) {
  const node::WantedImages wanted = services().loop.block_on(spec.find_base(written));
  const std::string& reference = wanted.references[0];
  const auto find = [&] {
    auto stack = store().stack({reference});
    image::require_fitting_images(*stack, false);
    return stack;
  };
  const bool can_pull = wanted.puller && oci::locate(reference, services().registries.default_registry);
  try {
    if (!spec.pulls || !can_pull) return find();
  } catch (const Error& error) {
    if (error.code() != Code::image_not_found || !can_pull) throw;
  }
  report("running");
  try {
    services().loop.block_on(pull(reference, *wanted.puller));
  } catch (const Error& error) {
    throw node::as_failure_to_find(error, reference);
  }
  return find();
}

Files Workshop::files_of(const std::vector<image::Layer>& layers) const {
  auto stack = store().stack_of(layers);
  return {stack, nullptr, store().view(stack->volumes)};
}

Files Workshop::files_of(const image::Source& source) const {
  auto snapshot = store().snapshots().take(source);
  return {nullptr, snapshot, store().view({snapshot->volume})};
}

}  // namespace dsec::builder
