#include <array>

#include "api/messages.h"
#include "api/route.h"
#include "builder/builds.h"
#include "fncall/service.h"
#include "node/image_calls.h"

namespace dsec::api {
namespace {

using async::Task;

Task<> list(Context& context) {
  auto images = co_await node::list_images(context.services);
  images = context.images.only_visible(std::move(images));
  co_await context.reply.json(200, to_json(images, context.caller.project()));
}

Task<> import_tar(Context& context) {
  const std::string name = context.required_query("name");
  node::ImportSpec spec{.at = context.query("at").value_or("/"),
                        .owner = context.query("owner"),
                        .is_disk = context.flag("disk", false)};
  spec.image = co_await context.images.make(name);
  const auto portion = co_await context.services.imports_portions.take(context.caller.project());
  const image::Image image = co_await node::import_image(context.services, spec, context.exchange);
  context.caller.deed.detail = image.digest;
  co_await context.reply.json(201, to_json(image, context.caller.project()));
}

Task<> inspect_image(Context& context) {
  const node::WantedImages wanted = co_await context.images.find_one(context.subject);
  const image::Image image = co_await node::find_image(context.services, wanted.references[0]);
  co_await context.reply.json(200, to_json(image, context.caller.project()));
}

Task<> add_name(Context& context) {
  const std::string name = context.required_query("name");
  const node::WantedImages wanted = co_await context.images.find_one(context.subject);
  const node::NewImage made = co_await context.images.make(name);
  const image::Image image = co_await node::name_image(context.services, wanted.references[0], made);
  context.caller.deed.detail = image.digest + " as " + name;
  co_await context.reply.json(201, to_json(image, context.caller.project()));
}

Task<> remove(Context& context) {
  const std::string stored = context.images.own(context.subject, Right::image_remove);
  const image::Image image = co_await node::remove_image(context.services, stored);
  context.caller.deed.project = image::project_in(stored);
  context.caller.deed.detail = image.digest;
  co_await context.fncall.pools().drain(image.digest);
  co_await context.reply.json(200, to_json(image, context.caller.project()));
}

Task<> collect(Context& context) {
  const bool is_dry_run = context.flag("dry_run", false);
  if (is_dry_run) context.caller.deed.action.clear();
  if (!is_dry_run) co_await context.fncall.pools().drain();
  const store::Collected mounts = co_await context.builds.collect(is_dry_run);
  store::Collected collected = co_await node::collect_garbage(context.services, is_dry_run);
  collected.objects += mounts.objects;
  collected.bytes += mounts.bytes;
  co_await context.reply.json(200, to_json(collected));
}

constexpr std::array kImageRoutes{
    Route{"GET", "v1/images", "", list, in_project(Right::image_read)},
    Route{"POST", "v1/images", "name at owner disk", import_tar, in_project(Right::image_write),
          "image.import"},
    Route{"GET", "v1/images/*", "", inspect_image, in_project(Right::image_read)},
    Route{"DELETE", "v1/images/*", "", remove, in_project(Right::image_remove), "image.remove"},
    Route{"POST", "v1/images/*/names", "name", add_name, in_project(Right::image_write), "image.name"},
    Route{"POST", "v1/gc", "dry_run", collect, kOnNode, "image.gc"},
};

}  // namespace

std::span<const Route> image_routes() { return kImageRoutes; }

}  // namespace dsec::api
