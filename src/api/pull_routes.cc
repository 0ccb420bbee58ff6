#include <array>
#include <boost/json/serialize.hpp>

#include "api/body.h"
#include "api/messages.h"
#include "api/registry_messages.h"
#include "api/route.h"
#include "base/text.h"
#include "codec/fields.h"
#include "node/pulls.h"
#include "oci/names.h"

// The routes that have to do with registries.
namespace dsec::api {
namespace {

namespace json = boost::json;
using async::Task;

constexpr size_t kMaxNames = 1000;

oci::PullRequest parse_pull_request(std::string_view text) {
  Fields fields(text);
  oci::PullRequest request;
  fields.take("image", request.image);
  fields.take("platform", request.platform);
  fields.take("force", request.force);
  request.credentials = take_credentials(fields);
  fields.require_no_others();
  if (request.image.empty()) throw Error(Code::invalid_argument, "image is empty");
  return request;
}

Task<> pull(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  oci::PullRequest request = parse_pull_request(text);
  // Without that right a pull may only add a name, and not hide one that is shared from above.
  const iam::Place home{context.images.project_of(request.image)};
  request.may_replace = context.caller.may(Right::image_write, home);
  if (!request.may_replace) {
    context.caller.require(Right::image_pull, home);
    const node::WantedImages meant = co_await context.images.find_one(request.image);
    if (request.force || !meant.puller) context.caller.require(Right::image_write, home);
  }
  node::NewImage made = co_await context.images.make(request.image, Right::image_pull);
  request.image = std::move(made.name);
  request.maker = std::move(made.maker);
  Reply& reply = context.reply;
  reply.stream_as(kFramesType);
  const node::ReportProgress report = [&](const oci::Progress& now) { return send_progress(reply, now); };
  const oci::Pulled pulled =
      co_await node::pull_image(context.services, request, report, context.exchange.hangup());
  context.caller.deed.detail = pulled.image.digest;
  const std::string ending = to_json(pulled, context.caller.project());
  if (ending.size() > kMaxFrameBytes)
    throw Error(Code::limit_exceeded, quote(request.image) + " was pulled, but takes over 1 MiB to describe");
  co_await reply.finish(ending);
}

// The text of a `Location` of docs/openapi.yaml.
std::string locate_one(const std::string& reference, const std::string& default_registry) {
  try {
    if (const auto remote = oci::locate(reference, default_registry))
      return json::serialize(json::object{{"name", remote->name}, {"registry", remote->registry}});
    throw Error(Code::invalid_argument,
                quote(reference) + " names no registry" +
                    (default_registry.empty() ? ", and the node has no default_registry" : ""));
  } catch (const Error& error) {
    return R"({"error":)" + to_json(error) + "}";
  }
}

std::string locate_all(std::string_view text, const std::string& default_registry) {
  Fields fields(text);
  std::vector<std::string> references;
  fields.take("images", references);
  fields.require_no_others();
  if (references.size() > kMaxNames) throw Error(Code::limit_exceeded, "images holds at most 1000 names");
  std::string locations;
  for (const std::string& reference : references) {
    locations += (locations.empty() ? "" : ",") + locate_one(reference, default_registry);
  }
  const std::string registry =
      default_registry.empty() ? "null" : json::serialize(json::string(default_registry));
  return R"({"default_registry":)" + registry + R"(,"locations":[)" + locations + "]}";
}

Task<> locate(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  co_await context.reply.json(200, locate_all(text, context.services.registries.default_registry));
}

constexpr std::array kPullRoutes{
    Route{"POST", "v1/pulls", "", pull, in_project(Right::image_pull), "image.pull"},
    Route{"POST", "v1/locate", "", locate, in_project(Right::image_pull)},
};

}  // namespace

std::span<const Route> pull_routes() { return kPullRoutes; }

}  // namespace dsec::api
