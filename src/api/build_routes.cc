#include <array>
#include <boost/json/serialize.hpp>

#include "api/body.h"
#include "api/guard.h"
#include "api/messages.h"
#include "api/registry_messages.h"
#include "builder/builds.h"
#include "codec/fields.h"

namespace dsec::api {
namespace {

namespace json = boost::json;
using async::Task;

constexpr size_t kMostBuildNames = 64;
constexpr size_t kLongestReference = 1024;  // Longer ones are invalid, and all must fit a frame.

builder::BuildSpec parse_build(std::string_view text, const iam::Amounts& quota,
                               std::vector<std::string>& names, bool& is_dry_run) {
  Fields fields(text);
  builder::BuildSpec spec;
  // A build's generous default would pass most quotas.
  if (quota[iam::kMemory] != iam::kUnlimited)
    spec.sandbox.memory_limit_mb = node::SandboxSpec().memory_limit_mb;
  fields.take("dockerfile", spec.dockerfile);
  fields.take("dockerfile_path", spec.dockerfile_path);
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

constexpr std::array kBuildRoutes{
    Route{"POST", "v1/builds", "", build, in_project(Right::image_write), "image.build"},
};

}  // namespace

std::span<const Route> build_routes() { return kBuildRoutes; }

}  // namespace dsec::api
