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
  const auto images = co_await node::list_images(context.services);
  co_await context.reply.json(200, to_json(images));
}

Task<> import_tar(Context& context) {
  const node::ImportSpec spec{.name = context.required_query("name"),
                              .at = context.query("at").value_or("/"),
                              .owner = context.query("owner"),
                              .is_disk = context.flag("disk", false)};
  const image::Image image = co_await node::import_image(context.services, spec, context.exchange);
  co_await context.reply.json(201, to_json(image));
}

Task<> inspect_image(Context& context) {
  const image::Image image = co_await node::find_image(context.services, context.subject);
  co_await context.reply.json(200, to_json(image));
}

Task<> remove(Context& context) {
  const image::Image image = co_await node::remove_image(context.services, context.subject);
  co_await context.fncall.pools().drain(image.digest);
  co_await context.reply.json(200, to_json(image));
}

Task<> collect(Context& context) {
  const bool is_dry_run = context.flag("dry_run", false);
  if (!is_dry_run) co_await context.fncall.pools().drain();
  const store::Collected mounts = co_await context.builds.collect(is_dry_run);
  store::Collected collected = co_await node::collect_garbage(context.services, is_dry_run);
  collected.objects += mounts.objects;
  collected.bytes += mounts.bytes;
  co_await context.reply.json(200, to_json(collected));
}

constexpr std::array kImageRoutes{
    Route{"GET", "v1/images", "", list},
    Route{"POST", "v1/images", "name at owner disk", import_tar},
    Route{"GET", "v1/images/*", "", inspect_image},
    Route{"DELETE", "v1/images/*", "", remove},
    Route{"POST", "v1/gc", "dry_run", collect},
};

}  // namespace

std::span<const Route> image_routes() { return kImageRoutes; }

}  // namespace dsec::api
