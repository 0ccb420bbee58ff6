#include "node/packing.h"

#include "base/text.h"
#include "image/reference.h"
#include "image/snapshots.h"
#include "node/original_view.h"
#include "tree/path.h"
#include "tree/patterns.h"
#include "tree/residue.h"

namespace dsec::node {
namespace {

using async::Task;
using Effect = image::Omission::Effect;

// "d/__pycache__/m.cpython-312.pyc" holds all that "d/m.py" does.
std::string source_of(const std::string& path) {
  const std::string_view cache = tree::parent_of(path);
  if (tree::last_part_of(cache) != "__pycache__") return path;
  const std::string_view name = tree::last_part_of(path);
  return tree::join(tree::parent_of(cache), std::string(name.substr(0, name.find('.'))) + ".py");
}

class Selection {
 public:
  explicit Selection(const PackSpec& spec)
      : excluded_(tree::Patterns::of_absolute("exclude", spec.exclude)),
        kept_(tree::Patterns::of_absolute("keep", spec.keep)) {
    for (const std::string& pattern : spec.exclude) {
      if (!pattern.starts_with('!')) unused_.emplace(pattern, tree::Patterns({pattern}));
    }
  }

  std::optional<image::Omission> judge(const std::string& path) {
    if (image::is_sandboxes_own(path)) return {{"system", Effect::undo}};
    if (excluded_.covers(path) || excluded_.covers(source_of(path))) {
      std::erase_if(unused_, [&](const auto& pattern) { return pattern.second.covers(path); });
      return {{"excluded", Effect::undo}};
    }
    const std::optional<tree::Residue> residue = tree::residue_at(path);
    if (!residue || kept_.covers(path)) return std::nullopt;
    const bool is_secret = residue == tree::Residue::history || residue == tree::Residue::credentials;
    return {{name_of(*residue), is_secret ? Effect::erase : Effect::undo_additions}};
  }

  std::vector<std::string> warnings(const std::string& workdir) const {
    std::vector<std::string> all;
    all.reserve(unused_.size() + 1);
    for (const auto& [text, pattern] : unused_)
      all.push_back("no change matches " + quote(text) +
                    "; to drop a file of the images, delete it in the sandbox");
    const std::string inside = tree::join(tree::normal_path(as_directory(workdir)), "any");
    if (workdir != "/tmp" && tree::residue_at(inside) && !kept_.covers(inside))
      all.push_back("the working directory " + quote(workdir) + " counts as residue; name it in keep");
    return all;
  }

 private:
  tree::Patterns excluded_;
  tree::Patterns kept_;
  std::map<std::string, tree::Patterns> unused_;
};

image::Heritage heritage_of(const image::Image& base, const SandboxSpec& sandbox, const PackSpec& spec) {
  image::Heritage heritage{.defaults = base.defaults,
                           .platform = base.platform,
                           .extras = base.extras,
                           .base_layers = base.base_layers > 0 ? base.base_layers : base.layers.size()};
  image::Defaults& defaults = heritage.defaults;
  defaults.user = sandbox.init_user.value_or(defaults.user);
  defaults.workdir = sandbox.workdir.value_or(defaults.workdir);
  defaults.entrypoint = spec.entrypoint.value_or(defaults.entrypoint);
  defaults.cmd = spec.cmd.value_or(defaults.cmd);
  for (const auto& [name, value] : spec.env) defaults.set_variable(name, value);
  return heritage;
}

Task<Packed> pack_full_vm(Services& services, Sandbox& sandbox, const PackSpec& spec,
                          async::Cancellation& cancellation) {
  if (!spec.exclude.empty() || !spec.keep.empty())
    throw Error(Code::unsupported,
                "a full VM is packed whole, with no exclude or keep; delete files inside first");
  const backend::Origin origin = co_await sandbox.origin();
  const image::Defaults defaults = heritage_of(origin.stack->images[0], sandbox.record().spec, spec).defaults;
  backend::Computer::Packing finish =
      co_await sandbox.begin_packing(spec.memory.value_or(true), cancellation);
  std::atomic<bool> has_caller = true;
  const async::Cancellation::Hook hook(cancellation, [&] { has_caller = false; });
  Packed packed;
  co_await services.imports.run([&] {
    const auto [layers, heritage] = std::exchange(finish, {})(defaults);
    if (!has_caller) throw async::client_hung_up();
    packed.image = services.images.assemble(spec.image.name, layers, heritage, spec.image.maker);
    services.backend.release_removed_images();  // The name may have belonged to another image.
  });
  co_return packed;
}

}  // namespace

Task<Packed> pack(Services& services, std::shared_ptr<Sandbox> sandbox, const PackSpec& spec,
                  async::Cancellation& cancellation) {
  image::name_for_new_image(spec.image.name);
  validate(SandboxSpec{.container_image = spec.image.name, .env = spec.env});
  for (const auto& words : {spec.entrypoint, spec.cmd}) {
    if (words && !words->empty()) validate(CommandSpec{.argv = *words});
  }
  Selection selection(spec);
  const Sandbox::Activity activity(*sandbox);
  const SandboxSpec asked = sandbox->record().spec;
  if (asked.computer) co_return co_await pack_full_vm(services, *sandbox, spec, cancellation);
  if (spec.memory == true) throw Error(Code::unsupported, "only a full VM is packed with its memory");
  image::Store& store = services.images;
  backend::Origin origin = co_await sandbox->origin();

  Packed packed;
  std::unique_ptr<image::Staged> staged;
  const std::function<void(const image::Source&)> stage = [&](const image::Source& changes) {
    image::View below = store.view(origin.stack->volumes);
    staged = store.stage("/", spec.image.maker.bounded([&](tree::Sink& sink) {
      image::Trimmer trimmer(sink, below, [&](const std::string& path) { return selection.judge(path); });
      changes(trimmer);
      packed.left_out = trimmer.left_out();
      packed.unlisted = trimmer.unlisted();
    }));
  };
  // A fork's changes and those that it began with become one layer, which holds nothing that was deleted.
  if (origin.snapshot) {
    origin = co_await sandbox->snapshot(cancellation);
  } else {
    co_await sandbox->read_changes(stage, cancellation);
  }

  std::atomic<bool> has_caller = true;
  const async::Cancellation::Hook hook(cancellation, [&] { has_caller = false; });
  co_await services.imports.run([&] {
    if (!staged) stage([&](tree::Sink& sink) { store.view({origin.snapshot->volume}).send_layer(0, sink); });
    std::vector<image::Layer> layers = store.layers_of(*origin.stack, origin.given_images());
    layers.push_back(store.keep(*staged));
    staged.reset();
    if (!has_caller) throw async::client_hung_up();
    packed.image = store.assemble(spec.image.name, layers, heritage_of(origin.stack->images[0], asked, spec),
                                  spec.image.maker);
    services.backend.release_removed_images();  // The name may have belonged to another image.
  });
  packed.warnings = selection.warnings(packed.image.defaults.workdir);
  // They may be keys, so they are never saved unasked.
  for (const auto& [name, value] : asked.env) {
    if (!spec.env.contains(name)) packed.left_out.push_back({"$" + name, "variable", value.size()});
  }
  co_return packed;
}

}  // namespace dsec::node
