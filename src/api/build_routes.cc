#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "api/body.h"
#include "api/fields.h"
#include "api/guard.h"
#include "api/messages.h"
#include "api/registry_messages.h"
#include "builder/builds.h"
#include "builder/checks.h"
#include "node/exports.h"
#include "node/packing.h"

// The routes that make environments: forks, packs, builds, checks and exports.
namespace dsec::api {
namespace {

namespace json = boost::json;
using async::Task;

constexpr size_t kMostBuildNames = 64;
constexpr size_t kLongestReference = 1024;  // Longer ones are invalid, and all must fit a frame.

node::ForkSpec parse_fork(std::string_view text) {
  Fields fields(text);
  node::ForkSpec spec;
  fields.take("count", spec.count);
  fields.take("job", spec.job);
  fields.take("labels", spec.labels);
  fields.take("key", spec.key);
  fields.take("timeout", spec.timeout);
  fields.require_no_others();
  return spec;
}

Task<> fork_sandbox(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  node::ForkSpec spec = parse_fork(text);
  context.caller.require(Right::sandbox_create,
                         {context.place.project, spec.job ? spec.job : context.place.job});
  spec.principals = context.caller.chain().principals;
  spec.rollout = context.caller.rollout();
  const auto infos = co_await context.node.fork(context.subject, spec, context.exchange.hangup());
  co_await context.reply.json(201, to_json(infos));
}

node::PackSpec parse_pack(std::string_view text) {
  Fields fields(text);
  node::PackSpec spec;
  fields.take("name", spec.image.name);
  fields.take("exclude", spec.exclude);
  fields.take("keep", spec.keep);
  fields.take("memory", spec.memory);
  fields.take("env", spec.env);
  fields.require_no_others();
  return spec;
}

std::string describe(const node::Packed& packed, const std::string& viewer) {
  json::array left_out;
  for (const image::LeftOut& each : packed.left_out)
    left_out.push_back({{"path", as_text(each.path)}, {"reason", each.reason}, {"size_bytes", each.bytes}});
  json::array warnings;
  for (const std::string& each : packed.warnings) warnings.push_back(as_text(each));
  return json::serialize(json::object{{"image", json::parse(to_json(packed.image, viewer))},
                                      {"left_out", left_out},
                                      {"unlisted", packed.unlisted},
                                      {"warnings", warnings}});
}

Task<> pack(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  node::PackSpec spec = parse_pack(text);
  spec.image = co_await context.images.make(spec.image.name);
  const auto sandbox = co_await context.node.require_live(context.subject);
  const node::Packed packed = co_await node::pack(context.services, sandbox, spec, context.exchange.hangup());
  context.caller.deed.detail = packed.image.digest + " from " + context.subject;
  co_await context.reply.json(201, describe(packed, context.caller.project()));
}

builder::BuildSpec parse_build(std::string_view text, const iam::Amounts& quota,
                               std::vector<std::string>& names, bool& is_dry_run) {
  Fields fields(text);
  builder::BuildSpec spec;
  // A build's generous default would pass most quotas.
  if (quota[iam::kMemory] != iam::kUnlimited)
    spec.sandbox.memory_limit_mb = node::SandboxSpec().memory_limit_mb;
  fields.take("dockerfile", spec.dockerfile);
  fields.take("names", names);
  fields.take("target", spec.target);
  fields.take("build_args", spec.arguments);
  fields.take("labels", spec.labels);
  fields.take_secret("secrets", spec.secrets);
  fields.take("cache", spec.uses_cache);
  fields.take("pull", spec.pulls);
  spec.credentials = take_credentials(fields);
  fields.take("network_rules", spec.sandbox.network_rules);
  fields.take("memory_limit_mb", spec.sandbox.memory_limit_mb);
  fields.take("cpu_cores_limit", spec.sandbox.cpu_cores_limit);
  fields.take("disk_limit_mb", spec.sandbox.disk_limit_mb);
  fields.take("qos", spec.sandbox.qos);
  fields.take("job", spec.sandbox.job);
  fields.take("step_timeout", spec.step_timeout);
  fields.take("dry_run", is_dry_run);
  fields.require_no_others();
  return spec;
}

std::string describe_bases(const std::vector<std::string>& names) {
  json::array bases;
  for (const std::string& base : names) bases.push_back(as_text(base.substr(0, kLongestReference)));
  return json::serialize(json::object{{"bases", bases}});
}

Task<> send_step(Reply& reply, const builder::StepReport& step) {
  json::object object;
  object["line"] = step.line;
  object["instruction"] = as_text(step.instruction);
  object["state"] = step.state;
  const std::string line = json::serialize(object) + '\n';
  co_await reply.data().write(line);
}

Task<> authorize_build(Context& context, builder::BuildSpec& spec, const std::vector<std::string>& names) {
  spec.sandbox.job = context.caller.job_for(spec.sandbox.job);
  const iam::Place place{context.caller.project(), spec.sandbox.job};
  context.caller.require(Right::sandbox_create, place);
  require_right_to(spec.sandbox.network_rules, context.caller, place);
  if (names.empty() || names.size() > kMostBuildNames)
    throw Error(Code::invalid_argument, "a build takes from 1 to 64 names for its image");
  for (const std::string& name : names) {
    node::NewImage made = co_await context.images.make(name);
    spec.images.push_back(std::move(made));
  }
  spec.owner = context.caller.as_owner();
  spec.maker = context.images.maker_in(place.project);
  spec.find_base = [&images = context.images](const std::string& reference) {
    return images.find_one(reference);
  };
}

Task<> build(Context& context) {
  std::string read_beyond;
  const std::string line = co_await read_json_line(context.exchange, read_beyond);
  bool is_dry_run = false;
  std::vector<std::string> names;
  builder::BuildSpec spec =
      parse_build(line, context.caller.directory().quota_of(context.caller.as_owner()), names, is_dry_run);
  const bool has_context = !read_beyond.empty() || context.exchange.has_unread_body();
  PrefixedInput tar(std::move(read_beyond), &context.exchange);
  Reply& reply = context.reply;
  reply.stream_as(kFramesType);
  if (is_dry_run) {
    context.caller.deed.action.clear();
    const std::vector<std::string> bases = co_await context.builds.read(spec);
    const std::string ending = describe_bases(bases);
    co_return co_await reply.finish(ending);
  }
  co_await authorize_build(context, spec, names);
  // No stalls are allowed, since other builds may be waiting for a step of this one.
  const builder::Audience audience{[&](const builder::StepReport& step) { return send_step(reply, step); },
                                   reply.error_output()};
  const image::Image image =
      co_await context.builds.build(spec, has_context ? &tar : nullptr, audience, context.exchange.hangup());
  context.caller.deed.detail = image.digest;
  const std::string ending = R"({"image":)" + to_json(image, context.caller.project()) + "}";
  if (ending.size() > kMaxFrameBytes)
    throw Error(Code::limit_exceeded, "it was built, but takes over 1 MiB to describe");
  co_await reply.finish(ending);
}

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

constexpr std::array kBuildRoutes{
    Route{"POST", "v1/sandboxes/*/fork", "", fork_sandbox, on_sandbox(Right::sandbox_fork)},
    Route{"POST", "v1/sandboxes/*/pack", "", pack, on_sandbox(Right::sandbox_download), "image.pack"},
    Route{"POST", "v1/builds", "", build, in_project(Right::image_write), "image.build"},
    Route{"POST", "v1/checks", "", check_image, in_project(Right::image_read)},
    Route{"POST", "v1/exports", "", export_archive, in_project(Right::image_export), "image.export"},
    Route{"POST", "v1/pushes", "", push, in_project(Right::image_export), "image.push"},
};

}  // namespace

std::span<const Route> build_routes() { return kBuildRoutes; }

}  // namespace dsec::api
