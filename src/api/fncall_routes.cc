#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "api/messages.h"
#include "api/route.h"
#include "base/text.h"
#include "codec/base64.h"
#include "codec/fields.h"
#include "fncall/service.h"
#include "tree/path.h"

namespace dsec::api {
namespace {

using async::Task;
using Object = boost::json::object;

// What it leaves out stays as `one` has it.
void take_case(Fields& fields, fncall::Case& one) {
  if (std::optional<std::string> input; fields.take("stdin", input), input)
    one.input = codec::decode_base64("stdin", *input);
  fields.take("timeout", one.timeout);
  fields.take("memory_limit_mb", one.memory_limit_mb);
  fields.take("cpu_cores_limit", one.cpu_cores_limit);
  fields.take("disk_limit_mb", one.disk_limit_mb);
  fields.take("pids_limit", one.pids_limit);
  fields.take("max_output", one.max_output);
}

std::vector<fncall::Case> take_cases(Fields& fields, const fncall::Case& defaults) {
  const boost::json::value* const given = fields.find("cases");
  if (given == nullptr || !given->is_array()) throw Error(Code::invalid_argument, "cases must be a list");
  const boost::json::array& items = given->get_array();
  if (items.size() > fncall::kMostCases || items.size() * defaults.input.size() > fncall::kMostRequestBytes)
    throw Error(Code::limit_exceeded, "a batch has at most 10000 cases, and 64 MiB of stdin in all");
  std::vector<fncall::Case> cases(items.size(), defaults);
  for (size_t index = 0; index < items.size(); ++index) {
    try {
      Fields own(items[index], "it");
      take_case(own, cases[index]);
      own.require_no_others();
    } catch (const Error& error) {
      throw error.within("cases[" + std::to_string(index) + "]");
    }
  }
  return cases;
}

fncall::CallSpec parse_call(std::string_view text, bool is_batch) {
  Fields fields(text);
  fncall::CallSpec spec;
  fields.require("code", spec.code);
  fields.take("language", spec.language);
  fields.take("image", spec.image);
  if (spec.image) node::require_at_most("image", spec.image->size(), tree::kLongestPath, "bytes");
  fields.take("files", spec.files);
  for (auto& [path, bytes] : spec.files) bytes = codec::decode_base64("files[" + quote(path) + "]", bytes);
  fields.take("fetch_files", spec.fetch_files);
  fields.take("env", spec.env);
  fields.take("compile_timeout", spec.compile_timeout);
  fields.take("queue_timeout", spec.queue_timeout);
  fields.take("gpu", spec.gpu);
  fields.take("job", spec.job);
  take_case(fields, spec.cases.emplace_back());
  if (is_batch) spec.cases = take_cases(fields, spec.cases.front());
  fields.require_no_others();
  return spec;
}

Task<> authorize_call(Context& context, fncall::CallSpec& spec) {
  spec.job = context.caller.job_for(spec.job);
  context.caller.require(Right::fncall_run, {context.caller.project(), spec.job});
  spec.owner = context.caller.as_owner();
  if (spec.image && !spec.image->empty()) spec.images = co_await context.images.find_one(*spec.image);
}

Object object_of_step(const fncall::Result& result, const char* stage) {
  const backend::Ran& ran = result.ran;
  Object object = api::object_of(ran.exit);
  object["stdout"] = codec::to_base64(ran.output);
  object["stderr"] = codec::to_base64(ran.error_output);
  object["stage"] = stage;
  object["cpu_seconds"] = ran.cpu_seconds ? boost::json::value(*ran.cpu_seconds) : nullptr;
  object["peak_memory_bytes"] = ran.peak_memory_bytes;
  object["files"] = object_of_files(ran.files);
  object["unfetched"] = boost::json::value_from(ran.unfetched);
  object["warm"] = result.was_warm;
  object["gpu"] = result.gpu ? as_text(*result.gpu) : nullptr;
  return object;
}

Task<> run_fncall(Context& context) {
  std::string text = co_await context.exchange.read_json(nullptr, fncall::kMostRequestBytes);
  fncall::CallSpec spec = parse_call(std::exchange(text, {}), false);
  co_await authorize_call(context, spec);
  fncall::Results results;
  co_await context.fncall.call(std::move(spec), results, context.exchange.hangup());
  Object object =
      results.run ? object_of_step(*results.run, "run") : object_of_step(results.compile.value(), "compile");
  object["compile"] = results.run && results.compile
                          ? boost::json::value(object_of_step(*results.compile, "compile"))
                          : nullptr;
  co_await context.reply.json(200, boost::json::serialize(object));
}

// Each result leaves as it comes, so a batch's output takes no more memory than a call's.
class ResultLines : public fncall::Listener {
 public:
  explicit ResultLines(Reply& reply) : reply_(reply) {}

  Task<> compiled(fncall::Result result) override { return send(object_of_step(result, "compile")); }
  Task<> ran(size_t index, fncall::Result result) override {
    Object object = object_of_step(result, "run");
    object["index"] = index;
    return send(std::move(object));
  }

 private:
  Task<> send(Object object) {
    const std::string line = boost::json::serialize(object) + "\n";
    co_await reply_.data().write(line);
  }

  Reply& reply_;
};

Task<> run_fncall_batch(Context& context) {
  std::string text = co_await context.exchange.read_json(nullptr, fncall::kMostRequestBytes);
  fncall::CallSpec spec = parse_call(std::exchange(text, {}), true);
  co_await authorize_call(context, spec);
  context.reply.stream_as(kFramesType);
  ResultLines lines(context.reply);
  co_await context.fncall.call(std::move(spec), lines, context.exchange.hangup());
  co_await context.reply.finish();
}

Object describe_fncall(fncall::Service& service, const node::Gpus& gpus) {
  const fncall::Counts& counts = service.counts();
  Object object{{"in_progress", counts.in_progress},
                {"queued", service.queued()},
                {"running", counts.running},
                {"completed", counts.completed},
                {"late", counts.late},
                {"abandoned", counts.abandoned},
                {"failed", counts.failed}};
  Object& languages = object["languages"].emplace_object();
  for (const auto& [name, language] : service.settings().languages)
    languages[name] = language.image.value_or(service.settings().image);
  boost::json::array& pools = object["pools"].emplace_array();
  for (const fncall::Pools::Report& pool : service.pools().report()) {
    pools.push_back({{"image", pool.image},
                     {"warm", pool.is_warm},
                     {"imports", boost::json::value_from(pool.imports)},
                     {"gpu", pool.has_gpu},
                     {"why_cold", pool.why_cold.empty() ? nullptr : as_text(pool.why_cold)},
                     {"lanes", pool.lanes},
                     {"ready", pool.ready}});
  }
  boost::json::array& devices = object["gpus"].emplace_array();
  for (const node::Gpus::Use& use : gpus.uses()) {
    devices.push_back({{"name", as_text(use.device->name)},
                       {"calls", use.calls},
                       {"sandboxes", use.sandboxes},
                       {"exclusive", use.is_exclusive}});
  }
  object["waiting_for_gpu"] = service.waiting_for_gpu();
  return object;
}

Task<> fncall_info(Context& context) {
  return context.reply.json(200,
                            boost::json::serialize(describe_fncall(context.fncall, context.services.gpus)));
}

constexpr std::array kFnCallRoutes{
    Route{"POST", "v1/fncall", "", run_fncall, in_project(Right::fncall_run)},
    Route{"GET", "v1/fncall", "", fncall_info, kToWatchNode},
    Route{"POST", "v1/fncall/batch", "", run_fncall_batch, in_project(Right::fncall_run)},
};

}  // namespace

std::span<const Route> fncall_routes() { return kFnCallRoutes; }

}  // namespace dsec::api
