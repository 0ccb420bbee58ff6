#include <array>

#include "api/body.h"
#include "api/registry_messages.h"
#include "api/route.h"
#include "builder/checks.h"
#include "node/exports.h"

// The routes that read a stack of images whole: checks, exports and pushes.
namespace dsec::api {
namespace {

using async::Task;

// As a sandbox would stack them.
std::vector<std::string> take_images(Fields& fields) {
  node::SandboxSpec spec;
  fields.take("image", spec.container_image);
  fields.take("workspace", spec.workspace);
  fields.take("toolkits", spec.toolkits);
  if (spec.container_image.empty()) throw Error(Code::invalid_argument, "image is empty");
  node::require_at_most("toolkits", spec.toolkits.size(), image::kMostLayers, "images");
  return spec.images();
}

Task<> find_stored(Context& context, std::vector<std::string>& images) {
  context.caller.deed.subject = images[0];
  node::WantedImages wanted = co_await context.images.find(images);
  images = std::move(wanted.references);
}

Task<> check_image(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  builder::CheckSpec spec;
  spec.images = take_images(fields);
  fields.take("projects", spec.projects);
  fields.take("ignore", spec.ignore);
  fields.require_no_others();
  co_await find_stored(context, spec.images);
  const auto portion = co_await context.services.exports_portions.take(context.caller.project());
  const std::string answer =
      co_await builder::check_images(context.services, spec, context.exchange.hangup());
  co_await context.reply.json(200, answer);
}

Task<> export_archive(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  std::vector<std::string> images = take_images(fields);
  std::optional<std::string> name;
  fields.take("name", name);
  fields.require_no_others();
  co_await find_stored(context, images);
  const auto portion = co_await context.services.exports_portions.take(context.caller.project());
  context.stream_as_asked("application/x-tar");
  co_await node::export_archive(context.services, images, name, context.reply.data(),
                                context.exchange.hangup());
  co_await context.reply.finish();
}

Task<> push(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  std::vector<std::string> images = take_images(fields);
  oci::PullRequest destination;
  fields.take("destination", destination.image);
  destination.credentials = take_credentials(fields);
  fields.require_no_others();
  co_await find_stored(context, images);
  const auto portion = co_await context.services.exports_portions.take(context.caller.project());
  destination.is_push = true;
  destination.maker = context.images.maker_in(context.caller.project());
  context.caller.deed.detail = "to " + destination.image;
  Reply& reply = context.reply;
  reply.stream_as(kFramesType);
  const node::ReportProgress report = [&](const oci::Progress& now) { return send_progress(reply, now); };
  const std::string digest =
      co_await node::push_image(context.services, images, destination, report, context.exchange.hangup());
  const std::string ending = R"({"digest":")" + digest + "\"}";
  co_await reply.finish(ending);
}

constexpr std::array kExportRoutes{
    Route{"POST", "v1/checks", "", check_image, in_project(Right::image_read)},
    Route{"POST", "v1/exports", "", export_archive, in_project(Right::image_export), "image.export"},
    Route{"POST", "v1/pushes", "", push, in_project(Right::image_export), "image.push"},
};

}  // namespace

std::span<const Route> export_routes() { return kExportRoutes; }

}  // namespace dsec::api
