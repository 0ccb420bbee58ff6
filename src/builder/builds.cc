#include "builder/builds.h"

#include "builder/build.h"
#include "image/reference.h"
#include "tar/tar.h"
#include "tree/relay.h"

namespace dsec::builder {
namespace {

using async::Task;

// A context is no layer: a name that begins with ".wh." is a name like any other.
class AsPlainFiles : public tree::Relay {
 public:
  using Relay::Relay;

  void begin(const tree::Entry& entry) override {
    tree::Entry plain = entry;
    plain.role = tree::Role::plain;
    plain.uid = plain.gid = 0;
    Relay::begin(plain);
  }
};

void validate(const BuildSpec& spec) {
  for (const node::NewImage& made : spec.images) image::name_for_new_image(made.name);
  if (spec.dockerfile_path && !spec.dockerfile.empty())
    throw Error(Code::invalid_argument, "give either dockerfile or dockerfile_path");
  if (spec.step_timeout) node::validate_seconds("step_timeout", *spec.step_timeout);
  node::SandboxSpec sandbox = spec.sandbox;
  sandbox.container_image = spec.images[0].name;
  sandbox.env = spec.arguments;
  node::validate(sandbox);
}

}  // namespace

Task<std::vector<std::string>> Builds::read(const BuildSpec& spec) {
  std::vector<std::string> bases;
  co_await readers_.run([&] {
    const dockerfile::Recipe recipe = dockerfile::parse_recipe(spec.dockerfile);
    target_of(recipe, spec);
    bases = bases_of(recipe, spec);
  });
  co_return bases;
}

Task<image::Image> Builds::build(const BuildSpec& spec, async::Input* context, const Audience& audience,
                                 async::Cancellation& cancellation) {
  validate(spec);
  node::Services& services = facilities_.services;
  Workshop workshop(facilities_, spec, audience);
  const async::Cancellation::Hook hook(cancellation, [&] { workshop.cancel(); });
  const auto portion = co_await portions_.take(spec.owner.project);
  const async::Turnstile::Place place = co_await turns_.enter();

  const image::Source upload = [&](tree::Sink& sink) {
    AsPlainFiles plain(sink);
    if (context != nullptr)
      tar::read([&](std::span<char> buffer) { return services.loop.block_on(context->read(buffer)); }, plain);
  };
  image::Image image;
  const std::function<void()> work = [&] {
    try {
      workshop.check();
      image = run_build(workshop, spec.maker.bounded(upload));
    } catch (const Error&) {
      workshop.check();
      throw;
    }
  };
  co_await threads_.run(work);
  co_return image;
}

Task<store::Collected> Builds::collect(bool is_dry_run) {
  store::Collected collected;
  co_await facilities_.services.collections.run(
      [&] { collected = facilities_.cache_mounts.collect(is_dry_run); });
  co_return collected;
}

}  // namespace dsec::builder
