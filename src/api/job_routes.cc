#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "api/body.h"
#include "api/messages.h"
#include "api/rollout_messages.h"
#include "base/text.h"
#include "cluster/errand.h"
#include "codec/fields.h"
#include "rollout/service.h"

namespace dsec::api {
namespace {

using async::Task;
using JobPointer = std::shared_ptr<rollout::Job>;

constexpr size_t kMostAtOnce = 1024;  // Rollouts or names in a request, and results in a reply.
constexpr double kLongestWait = 3600;

rollout::JobName job_named(const Context& context, Right right) {
  if (codec::as_text(context.subject).get_string() != context.subject)
    throw Error(Code::invalid_argument, "a job's name must be UTF-8");
  context.caller.require(right, {context.caller.project(), context.subject});
  return {context.caller.project(), context.subject};
}

// In a cluster a gateway has bound the job to this node, or knows that it leads it. Its own clients may not
// make it a second lead.
template <Task<> (*handle)(Context&)>
Task<> on_lead(Context& context) {
  const rollout::JobName name{context.caller.project(), context.subject};
  const bool has_any_right = !context.caller.rights_at({name.project, name.job}).empty();
  if (context.cluster != nullptr && has_any_right && !context.is_part_of_call() &&
      !context.rollouts.leads(name)) {
    if (context.errand == nullptr)
      throw Error(Code::unsupported,
                  "this node of the cluster doesn't lead that job; set DSEC_ENDPOINT to a gateway");
    if (context.errand->digest.empty())
      throw cluster::refusal(context.exchange, cluster::kHasMoved, "this node no longer leads that job");
    if (codec::as_text(name.job).get_string() == name.job) co_await context.rollouts.take_lead(name);
  }
  co_await handle(context);
}

// For a call that a trainer who has been replaced may not make.
JobPointer leased_job(const Context& context, Right right) {
  JobPointer job = context.rollouts.get(job_named(context, right));
  job->require_lease(context.exchange.request().leases);
  return job;
}

double seconds_in(const Context& context, std::string_view name, double otherwise, double least,
                  double most) {
  const std::optional<std::string> text = context.query(name);
  const std::optional<double> seconds = text ? parse_number<double>(*text) : otherwise;
  if (seconds && *seconds >= least && *seconds <= most) return *seconds;
  throw Error(Code::invalid_argument, fmt::format("{} must be from {} to {} seconds, not {}", name, least,
                                                  most, quote(text.value_or(""))));
}

std::optional<std::vector<std::string>> parse_names(std::string_view text) {
  Fields fields(text);
  std::optional<std::vector<std::string>> names;
  fields.take("names", names);
  fields.require_no_others();
  if (names) node::require_at_most("names", names->size(), kMostAtOnce, "names");
  return names;
}

Task<> list_jobs(Context& context) {
  const std::vector<JobPointer> jobs = context.rollouts.all_in(context.caller.project());
  boost::json::object object;
  boost::json::array& list = object["jobs"].emplace_array();
  for (const JobPointer& job : jobs) {
    if (!job->is_stored() || job->record().is_branch ||
        !context.caller.may(Right::sandbox_read, {job->name().project, job->name().job}))
      continue;
    const rollout::JobInfo info = co_await job->inspect();
    list.push_back(object_of(info));
  }
  co_await context.reply.json(200, boost::json::serialize(object));
}

Task<> inspect_job(Context& context) {
  const JobPointer job = context.rollouts.get(job_named(context, Right::sandbox_read));
  const rollout::JobInfo info = co_await job->inspect();
  co_await context.reply.json(200, boost::json::serialize(object_of(info)));
}

template <bool kPauses>
Task<> pause_job(Context& context) {
  const rollout::JobName name = job_named(context, Right::job_control);
  const node::Filter sandboxes{.project = name.project, .job = name.job};
  std::vector<node::SandboxInfo> infos;
  if (const JobPointer job = context.rollouts.find(name)) {
    job->require_lease(context.exchange.request().leases);
    co_await job->set_paused(kPauses);
    infos = co_await context.node.list(sandboxes, false);
  } else {
    constexpr node::Node::Change kHow = kPauses ? &node::Sandbox::pause : &node::Sandbox::resume;
    infos = co_await context.node.change_job(sandboxes, kHow);
  }
  co_await context.reply.json(200, to_json(infos));
}

Task<> stop_job(Context& context) {
  const rollout::JobName name = job_named(context, Right::job_control);
  const node::Filter sandboxes{.project = name.project, .job = name.job};
  const JobPointer job = context.rollouts.find(name);
  if (job) job->require_lease(context.exchange.request().leases);
  // First, or its rollouts would fail for want of their sandboxes.
  const auto stopping = context.node.find_live(sandboxes);
  const std::string reason = "a client stopped its job";
  if (job) co_await job->stop(reason);
  const std::string message = context.signed_for(reason, name.project);
  const auto infos = co_await context.node.stop_each(stopping, message);
  co_await context.reply.json(200, to_json(infos));
}

Task<> submit(Context& context) {
  const JobPointer job = leased_job(context, Right::job_control);
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  const boost::json::value* const given = fields.find("rollouts");
  fields.require_no_others();
  if (given == nullptr || !given->is_array()) throw Error(Code::invalid_argument, "rollouts must be a list");
  node::require_at_most("rollouts", given->get_array().size(), kMostAtOnce, "entries");
  std::vector<rollout::Spec> specs;
  for (const boost::json::value& each : given->get_array()) {
    Task<rollout::Spec> taking = take_rollout(context, job->name(), each);
    rollout::Spec spec = co_await std::move(taking);
    specs.push_back(std::move(spec));
  }
  job->require_lease(context.exchange.request().leases);
  Task<std::vector<rollout::Status>> submitting = job->submit(std::move(specs), context.caller.token());
  const std::vector<rollout::Status> statuses = co_await std::move(submitting);
  co_await context.reply.json(200, to_json(statuses));
}

Task<> list_rollouts(Context& context) {
  const JobPointer job = context.rollouts.find(job_named(context, Right::sandbox_read));
  const std::string text = to_json(job ? job->unfinished() : std::vector<rollout::Status>());
  co_await context.reply.json(200, text);
}

Task<> cancel(Context& context) {
  const JobPointer job = leased_job(context, Right::job_control);
  const std::string text = co_await read_json(context.exchange);
  const std::optional<std::vector<std::string>> names = parse_names(text);
  const std::string reason = "a client cancelled it";
  const std::vector<std::string> cancelled = co_await job->cancel(names, reason);
  const boost::json::object object{{"cancelled", boost::json::value_from(cancelled)}};
  co_await context.reply.json(200, boost::json::serialize(object));
}

Task<> read_results(Context& context) {
  const JobPointer job = leased_job(context, Right::log_read);
  const rollout::Job::Reading reading{
      .cursor = std::string(codec::as_text(context.query("cursor").value_or("")).get_string()),
      .most = kMostAtOnce,
      .wait = seconds_in(context, "wait", 0, 0, kLongestWait),
      .follows = context.flag("follow", false)};
  rollout::JobResults::Page page = co_await job->read_results(reading, context.exchange.hangup());
  job->require_lease(context.exchange.request().leases);
  boost::json::object object{{"cursor", page.cursor}, {"left", page.left}};
  boost::json::array& results = object["results"].emplace_array();
  for (boost::json::object& each : page.results) {
    each.erase("fingerprint");
    results.push_back(std::move(each));
  }
  co_await context.reply.json(200, boost::json::serialize(object));
}

Task<> acknowledge(Context& context) {
  const JobPointer job = leased_job(context, Right::job_control);
  const std::string text = co_await read_json(context.exchange);
  const std::optional<std::vector<std::string>> names = parse_names(text);
  if (!names) throw Error(Code::invalid_argument, "the request lacks names");
  co_await job->acknowledge(*names);
  co_await context.reply.no_content();
}

Task<> read_trajectory(Context& context) {
  const JobPointer job = context.rollouts.get(job_named(context, Right::log_read));
  context.stream_as_asked(kLinesType);
  co_await job->send_trajectory(context.part, context.reply.data());
  co_await context.reply.finish();
}

Task<> attach_trainer(Context& context) {
  job_named(context, Right::log_read);
  const JobPointer job = context.rollouts.get(job_named(context, Right::job_control));
  if (!context.exchange.request().wants_tunnel || context.exchange.has_unread_body())
    throw Error(Code::invalid_argument, "a trainer attaches with the header \"Upgrade: tcp\", and no body");
  const rollout::Lease defaults;
  const rollout::Lease lease{
      .id = node::name_or_random("lease", context.required_query("lease")),
      .seconds = seconds_in(context, "seconds", defaults.seconds, 1, 24 * 3600),
      .abandon_after = seconds_in(context, "abandon_after", defaults.abandon_after, 1, 365 * 24 * 3600)};
  const bool is_back = context.flag("resume", false);
  co_await job->attach(lease, is_back);
  std::string read_beyond;
  async::Stream* const stream = co_await context.exchange.switch_protocol(read_beyond);
  if (read_beyond.empty()) co_await job->serve_trainer(lease.id, *stream);
}

Task<> report(Context& context) {
  const iam::Confinement& worker = context.caller.confinement().value();
  const std::string text = co_await read_json(context.exchange);
  const rollout::Ending ending = parse_report(text);
  const JobPointer job = context.rollouts.find({worker.project, worker.job});
  const std::shared_ptr<rollout::Rollout> rollout = job ? job->find_attempt(worker.rollout) : nullptr;
  if (!rollout) throw Error(Code::sandbox_stopped, "this rollout has ended");
  co_await rollout->take_report(ending);
  co_await context.reply.no_content();
}

constexpr std::array kJobRoutes{
    Route{"GET", "v1/jobs", "", list_jobs, in_project(Right::sandbox_read)},
    Route{"GET", "v1/jobs/*", "", on_lead<inspect_job>, in_project(Right::sandbox_read)},
    Route{"POST", "v1/jobs/*/pause", "", on_lead<pause_job<true>>, in_project(Right::job_control),
          "job.pause"},
    Route{"POST", "v1/jobs/*/resume", "", on_lead<pause_job<false>>, in_project(Right::job_control),
          "job.resume"},
    Route{"POST", "v1/jobs/*/stop", "", on_lead<stop_job>, in_project(Right::job_control), "job.stop"},
    Route{"GET", "v1/jobs/*/trainer", "lease seconds abandon_after resume", on_lead<attach_trainer>,
          in_project(Right::job_control)},
    Route{"POST", "v1/jobs/*/rollouts", "", on_lead<submit>, in_project(Right::job_control)},
    Route{"GET", "v1/jobs/*/rollouts", "", on_lead<list_rollouts>, in_project(Right::sandbox_read)},
    Route{"GET", "v1/jobs/*/rollouts/*/trajectory", "", on_lead<read_trajectory>,
          in_project(Right::log_read)},
    Route{"POST", "v1/jobs/*/cancel", "", on_lead<cancel>, in_project(Right::job_control), "job.cancel"},
    Route{"GET", "v1/jobs/*/results", "cursor wait follow", on_lead<read_results>,
          in_project(Right::log_read)},
    Route{"POST", "v1/jobs/*/acknowledge", "", on_lead<acknowledge>, in_project(Right::job_control)},
    Route{"POST", "v1/report", "", report, kOfWorker},
};

}  // namespace

std::span<const Route> job_routes() { return kJobRoutes; }

}  // namespace dsec::api
