#include "node/packing.h"

#include "base/text.h"
#include "image/reference.h"
#include "image/snapshots.h"
#include "tree/patterns.h"
#include "tree/residue.h"

namespace dsec::node {
namespace {

using async::Task;
using Effect = image::Omission::Effect;

image::Trimmer::Judge judge_for(const PackSpec& spec) {
  return [excluded = tree::Patterns::of_absolute("exclude", spec.exclude),
          kept = tree::Patterns::of_absolute("keep", spec.keep)](
             const std::string& path) -> std::optional<image::Omission> {
    if (image::is_sandboxes_own(path)) return {{"system", Effect::undo}};
    if (excluded.covers(path)) return {{"excluded", Effect::undo}};
    const std::optional<tree::Residue> residue = tree::residue_at(path);
    if (!residue || kept.covers(path)) return std::nullopt;
    const bool is_secret = residue == tree::Residue::history || residue == tree::Residue::credentials;
    return {{name_of(*residue), is_secret ? Effect::erase : Effect::undo_additions}};
  };
}

image::Heritage heritage_of(const image::Image& base, const SandboxSpec& sandbox, const PackSpec& spec) {
  image::Heritage heritage{.defaults = base.defaults,
                           .platform = base.platform,
                           .extras = base.extras,
                           .base_layers = base.base_layers > 0 ? base.base_layers : base.layers.size()};
  image::Defaults& defaults = heritage.defaults;
  defaults.user = sandbox.init_user.value_or(defaults.user);
  defaults.workdir = sandbox.workdir.value_or(defaults.workdir);
  for (const auto& [name, value] : spec.env) defaults.set_variable(name, value);
  return heritage;
}

}  // namespace

Task<Packed> pack(Services& services, std::shared_ptr<Sandbox> sandbox, const PackSpec& spec) {
  image::name_for_new_image(spec.name);
  validate(SandboxSpec{.container_image = spec.name, .env = spec.env});
  const image::Trimmer::Judge judge = judge_for(spec);
  const Sandbox::Activity activity(*sandbox);
  const SandboxSpec asked = sandbox->record().spec;
  image::Store& store = services.images;
  backend::Origin origin = co_await sandbox->origin();

  Packed packed;
  std::unique_ptr<image::Staged> staged;
  const std::function<void(const image::Source&)> stage = [&](const image::Source& changes) {
    image::View below = store.view(origin.stack->volumes);
    staged = store.stage("/", [&](tree::Sink& sink) {
      image::Trimmer trimmer(sink, below, judge);
      changes(trimmer);
      packed.left_out = trimmer.left_out();
      packed.unlisted = trimmer.unlisted();
    });
  };
  // A fork's changes and those that it began with become one layer, which holds nothing that was deleted.
  if (origin.snapshot) {
    origin = co_await sandbox->snapshot();
  } else {
    co_await sandbox->read_changes(stage);
  }

  co_await services.imports.run([&] {
    if (!staged) stage([&](tree::Sink& sink) { store.view({origin.snapshot->volume}).send_layer(0, sink); });
    std::vector<image::Layer> layers = store.layers_of(*origin.stack, origin.given_images());
    layers.push_back(store.keep(*staged));
    staged.reset();
    packed.image = store.assemble(spec.name, layers, heritage_of(origin.stack->images[0], asked, spec));
    services.backend.release_removed_images();  // The name may have belonged to another image.
  });
  // They may be keys, so they are never saved unasked.
  for (const auto& [name, value] : asked.env) {
    if (!spec.env.contains(name)) packed.left_out.push_back({"$" + name, "variable", value.size()});
  }
  co_return packed;
}

}  // namespace dsec::node
