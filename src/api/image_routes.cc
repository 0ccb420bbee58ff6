#include <array>

#include "api/messages.h"
#include "api/route.h"
#include "node/image_calls.h"

namespace dsec::api {
namespace {

using async::Task;

Task<> list(Context& context) {
  const auto images = co_await node::list_images(context.services);
  co_await context.reply.json(200, to_json(images));
}

Task<> import_tar(Context& context) {
  const std::string name = context.required_query("name");
  const std::string at = context.query("at").value_or("/");
  const image::Image image = co_await node::import_image(context.services, name, at, context.exchange);
  co_await context.reply.json(201, to_json(image));
}

Task<> inspect(Context& context) {
  return context.reply.json(200, to_json(context.services.images.find(context.subject)));
}

Task<> remove(Context& context) {
  const image::Image image = co_await node::remove_image(context.services, context.subject);
  co_await context.reply.json(200, to_json(image));
}

constexpr std::array kRoutes{
    Route{"GET", "v1/images", "", list},
    Route{"POST", "v1/images", "name at", import_tar},
    Route{"GET", "v1/images/*", "", inspect},
    Route{"DELETE", "v1/images/*", "", remove},
};

}  // namespace

std::span<const Route> image_routes() { return kRoutes; }

}  // namespace dsec::api
