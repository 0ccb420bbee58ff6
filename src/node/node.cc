#include "node/node.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "digest/sha256.h"
#include "image/snapshots.h"
#include "node/main_process.h"
#include "node/needs.h"
#include "node/recovery.h"
#include "node/together.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr size_t kMaxListedEnded = 1000;
constexpr size_t kIdDigits = 16;
constexpr std::chrono::seconds kSurveyPatience(1);  // Then the last figure will do.

void require_same_request(const Record& record, SandboxSpec spec, bool has_started = true) {
  if (record.end) spec.env = record.spec.env;  // Forgotten at the end.
  if (record.has_quotas_cores)
    spec.cpu_cores_limit = spec.cpu_cores_limit.value_or(record.spec.cpu_cores_limit.value());
  // To name the image's user or directory is the same as to leave it out.
  if (has_started && settle(spec, record.inherited) == record.setting()) {
    spec.init_user = record.spec.init_user;
    spec.workdir = record.spec.workdir;
  }
  if (spec == record.spec) return;
  throw Error(Code::invalid_argument, "that key made sandbox " + record.id + ", with other arguments");
}

Error not_adopted(const std::string& id) {
  return {Code::internal, "the node could not take sandbox " + id + " over at its start; see its log"};
}

void add_usage(SandboxInfo& info, const std::shared_ptr<const backend::Instance>& instance) {
  try {
    if (instance && (info.state == State::running || info.state == State::paused))
      info.usage = instance->usage();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has just ended.
  }
}

// Listings and inspections also show the freeze of a fork or a pack as a pause.
SandboxInfo info_with_any_freeze(const Sandbox& sandbox) {
  SandboxInfo info = sandbox.info();
  if (info.state == State::running && sandbox.is_paused()) info.state = State::paused;
  return info;
}

void sort_by_age(std::vector<SandboxInfo>& infos) {
  std::ranges::sort(infos, {}, [](const SandboxInfo& info) { return info.record.created_at; });
}

}  // namespace

SandboxInfo Node::describe(const Sandbox& sandbox) {
  SandboxInfo info = info_with_any_freeze(sandbox);
  add_usage(info, sandbox.instance());
  return info;
}

Node::Node(Services& services) : services_(services) {
  for (Survivor& survivor : recover(services.records, services.backend, services.tally)) {
    const Record& record = survivor.record;
    iam::Ledger::Charge charge = services.iam.ledger().force({record.owner, record.spec.job},
                                                             need_of(record, services.gpus.sharers()));
    keep(std::move(survivor.record), std::move(survivor.instance))->charge = std::move(charge);
  }
  services.images.snapshots().begin_collecting();
  take_links_over();
  services.loop.spawn(services.monitor.run());
  services.loop.spawn(services.logs.sweep());
}

Node::~Node() { services_.images.snapshots().end_collecting(); }

std::shared_ptr<Sandbox> Node::keep(Record record, std::shared_ptr<const backend::Instance> instance,
                                    const backend::Origin& origin, const Past* past) {
  auto sandbox = std::make_shared<Sandbox>(services_, std::move(record), std::move(instance), origin, past);
  live_.emplace(sandbox->record().id, sandbox);
  services_.loop.spawn(supervise(sandbox));
  if (sandbox->record().course.main) services_.loop.spawn(take_main_over(services_, sandbox));
  return sandbox;
}

Task<> Node::supervise(std::shared_ptr<Sandbox> sandbox) {
  co_await sandbox->live();
  if (sandbox->record().end && sandbox->record_is_stale())
    unstored_ends_.emplace(sandbox->record().id, sandbox->record());
  live_.erase(sandbox->record().id);
}

std::string Node::id_with(std::string_view digits) const {
  return fmt::format("sb-{}-{}", services_.records.node_id(), digits.substr(0, kIdDigits));
}

// No key holds a NUL, so no project's or rollout's can stand for another's.
std::string digest_of_key(const std::string& project, const std::string& rollout, const std::string& key) {
  const std::string text = !rollout.empty()   ? fmt::format("of{0}{1}{0}{2}", '\0', rollout, key)
                           : !project.empty() ? fmt::format("in{0}{1}{0}{2}", '\0', project, key)
                                              : key;
  return sha256_hex(text).substr(0, kIdDigits);
}

std::string Node::id_for(const std::string& project, const std::string& rollout,
                         const std::string& key) const {
  return id_with(digest_of_key(project, rollout, key));
}

iam::Amounts Node::need_for(const Creation& creation) const {
  Record record{.spec = creation.spec};
  bound_cores(record.spec.cpu_cores_limit, creation.owner, services_.iam.ledger());
  return need_of(record, services_.gpus.sharers());
}

// It may give the record a limit on its CPU.
iam::Ledger::Charge Node::charge_for(Record& record, const iam::Ledger::Charge& room) const {
  iam::Ledger& ledger = services_.iam.ledger();
  if (bound_cores(record.spec.cpu_cores_limit, record.owner, ledger)) record.has_quotas_cores = true;
  const iam::Amounts need = need_of(record, services_.gpus.sharers());
  if (!room) return ledger.charge({record.owner, record.spec.job}, need);
  ledger.require_room(record.owner, {});  // Its project may have gone.
  iam::Ledger::Charge charge = ledger.force({record.owner, record.spec.job}, need);
  iam::Amounts rest = room->amounts();
  iam::add(rest, need, -1);
  room->force(rest);
  return charge;
}

std::shared_ptr<Sandbox> Node::begin_creating(Record record, iam::Ledger::Charge charge,
                                              const backend::Origin& origin) {
  record.created_at = unix_now();
  if (!record.rollout.empty()) record.network.is_linked = true;
  unstored_ends_.erase(record.id);
  auto sandbox = keep(std::move(record), nullptr, origin);
  sandbox->charge = std::move(charge);
  introduce_peers(sandbox);
  return sandbox;
}

Task<std::shared_ptr<Sandbox>> Node::begin_transient(const SandboxSpec& spec, const iam::Owner& owner,
                                                     const backend::Origin& origin, const Reach& reach,
                                                     std::optional<std::string> gpu_device) {
  validate(spec);
  Record record{.id = id_with(random_hex(kIdDigits / 2)),
                .spec = spec,
                .owner = owner,
                .gpu_device = std::move(gpu_device),
                .is_transient = true};
  record.network = co_await plan_network(spec.network_rules, record, reach);
  iam::Ledger::Charge charge = record.is_grader() ? nullptr : charge_for(record);
  co_return begin_creating(std::move(record), std::move(charge), origin);
}

Error Node::lateness(const Sandbox& sandbox, double timeout) const {
  const std::string hindrance = sandbox.is_queued()       ? services_.admission.hindrance()
                                : sandbox.waits_for_gpu() ? "no GPU was free"
                                                          : "";
  return {hindrance.empty() ? Code::deadline_exceeded : Code::overloaded,
          fmt::format("the sandbox did not start within {} s{}{}", timeout, hindrance.empty() ? "" : ": ",
                      hindrance)};
}

// Nobody was ever given a sandbox whose creation was cancelled, so that doesn't use its key up.
Task<std::shared_ptr<Sandbox>> Node::find_or_begin_creating(Record wanted, const Creation& creation,
                                                            const Reach& reach) {
  const std::string id = wanted.id;
  const SandboxSpec& spec = wanted.spec;
  for (;;) {
    if (auto sandbox = find_live(id)) {
      if (!sandbox->record().was_cancelled()) {
        require_same_request(sandbox->record(), spec, !sandbox->is_creating());
        co_return sandbox;
      }
      co_await sandbox->wait_until_gone();
    }
    const std::optional<Record> record = co_await find_record(id);
    if (find_live(id)) continue;
    if (!record || record->was_cancelled()) {
      wanted.network = co_await plan_network(spec.network_rules, wanted, reach);
      if (find_live(id)) continue;
      iam::Ledger::Charge charge = charge_for(wanted, creation.room);
      const auto sandbox = begin_creating(std::move(wanted), std::move(charge));
      sandbox->creation_arguments = creation.arguments;
      co_return sandbox;
    }
    require_same_request(*record, spec);
    throw record->end ? error_of_ended(*record) : not_adopted(id);
  }
}

Task<SandboxInfo> Node::create(const Creation& creation, async::Cancellation& cancellation) {
  const double timeout = creation.timeout;
  validate(creation.spec);
  validate_seconds("timeout", timeout);
  validate_notes(creation.course.notes);
  Record record{.spec = creation.spec,
                .owner = creation.owner,
                .images = creation.images,
                .start = creation.start,
                .course = creation.course,
                .rollout = creation.rollout,
                .is_worker = creation.is_worker};
  const Reach reach{creation.rollout, creation.is_by_worker};
  std::shared_ptr<Sandbox> sandbox;
  if (creation.key) {
    validate_key(*creation.key);
    record.id = id_for(record.owner.project, record.rollout, *creation.key);
    if (!creation.birth.empty())
      record.id.replace(std::strlen("sb-"), services_.records.node_id().size(), creation.birth);
    sandbox = co_await find_or_begin_creating(std::move(record), creation, reach);
  } else {
    record.id = id_with(random_hex(kIdDigits / 2));
    record.network = co_await plan_network(record.spec.network_rules, record, reach);
    iam::Ledger::Charge charge = charge_for(record, creation.room);
    sandbox = begin_creating(std::move(record), std::move(charge));
    sandbox->creation_arguments = creation.arguments;
  }

  ++sandbox->creators;
  bool has_given_up = false;
  const auto give_up = [&](const Error& why) {
    if (std::exchange(has_given_up, true) || --sandbox->creators > 0) return;
    sandbox->give_up_start(why);
  };
  const async::Cancellation::Hook hook(
      cancellation, [&] { give_up({Code::unavailable, "its client hung up before it had started"}); });
  const bool in_time = co_await sandbox->wait_until_running(async::from_seconds(timeout));
  if (in_time) co_return describe(*sandbox);
  const Error error = lateness(*sandbox, timeout);
  give_up(error);
  throw Error(error);
}

std::shared_ptr<Sandbox> Node::find_live(const std::string& id) const {
  const auto found = live_.find(id);
  return found == live_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Sandbox>> Node::find_live(const Filter& filter) const {
  std::vector<std::shared_ptr<Sandbox>> found;
  for (const auto& [id, sandbox] : live_) {
    if (filter.matches(sandbox->record())) found.push_back(sandbox);
  }
  return found;
}

Task<std::optional<Record>> Node::find_record(const std::string& id) {
  if (const auto found = unstored_ends_.find(id); found != unstored_ends_.end()) co_return found->second;
  std::optional<Record> record;
  co_await services_.lookups.run([&] { record = services_.records.find(id); });
  co_return record;
}

Task<Record> Node::find_ended(const std::string& id) {
  std::optional<Record> record = co_await find_record(id);
  if (record && record->end) co_return std::move(*record);
  if (record && !find_live(id)) throw not_adopted(id);
  throw unknown(id);
}

Error Node::unknown(const std::string& id) const {
  // Records are not synced one by one. A caller must not be blamed for one that a power cut took.
  const std::string prefix = id_with("");
  if (id.starts_with(prefix) && id.size() == prefix.size() + kIdDigits && services_.records.predates_boot()) {
    return {Code::sandbox_lost,
            "sandbox " + quote(id) +
                " is unknown; it may have been lost, record and all, when the host went down"};
  }
  return {Code::sandbox_not_found, "no sandbox " + quote(id)};
}

Task<std::optional<iam::Place>> Node::place_of(const std::string& id) {
  if (const auto sandbox = find_live(id)) co_return sandbox->record().place();
  const std::optional<Record> record = co_await find_record(id);
  co_return record ? std::optional(record->place()) : std::nullopt;
}

Task<Evidence> Node::find_evidence(const std::string& id) {
  co_await find_ended(id);
  Evidence stored;
  co_await services_.lookups.run([&] { stored = services_.records.evidence(id); });
  co_return stored;
}

Task<SandboxInfo> Node::inspect(const std::string& id) {
  if (const auto sandbox = find_live(id)) {
    if (!sandbox->is_creating()) sandbox->end_if_storage_is_lost();
    co_await sandbox->survey_disk(kSurveyPatience);
    co_return describe(*sandbox);
  }
  Record record = co_await find_ended(id);
  co_return info_of_ended(std::move(record), services_.records.node_id());
}

Task<SandboxInfo> Node::stop(const std::string& id, const std::string& why) {
  const auto sandbox = find_live(id);
  if (!sandbox) co_return co_await inspect(id);
  sandbox->end(EndReason::requested, why);
  co_await sandbox->wait_until_gone();
  co_return sandbox->info();
}

Task<std::vector<SandboxInfo>> Node::list(const Filter& filter, bool with_ended) {
  std::vector<SandboxInfo> infos;
  std::vector<std::shared_ptr<const backend::Instance>> instances;
  const bool wants_graders =
      std::ranges::any_of(filter.labels, [](const auto& label) { return label.first == kGraderLabel; });
  for (const auto& sandbox : find_live(filter)) {
    // A grader leaves no record, so whoever acts on all that is listed would stumble over it.
    if (sandbox->record().is_grader() && !wants_graders) continue;
    infos.push_back(info_with_any_freeze(*sandbox));
    instances.push_back(sandbox->instance());
  }
  std::vector<Record> ended;
  co_await services_.lookups.run([&] {
    for (size_t i = 0; i < infos.size(); ++i) add_usage(infos[i], instances[i]);
    instances.clear();
    if (with_ended) ended = services_.records.last_ended(filter, kMaxListedEnded);
  });
  for (Record& record : ended) {
    // One that is being stopped is in both lists.
    if (std::ranges::any_of(infos, [&](const SandboxInfo& info) { return info.record.id == record.id; }))
      continue;
    infos.push_back(info_of_ended(std::move(record), services_.records.node_id()));
  }
  sort_by_age(infos);
  co_return infos;
}

Task<> Node::forget_project(const std::string& project) {
  const Filter all{.project = project, .with_subprojects = true};
  while (count(all) > 0) {
    co_await stop_all(all, "its project was removed");
    co_await async::yield();
  }
  std::erase_if(unstored_ends_, [&](const auto& item) { return all.matches(item.second); });
  co_await services_.record_writes.run([&] { services_.records.remove_project(project); });
}

Task<std::vector<SandboxInfo>> Node::stop_all(const Filter& filter, const char* why) {
  const auto sandboxes = find_live(filter);
  const std::string text = why;
  co_return co_await stop_each(sandboxes, text);
}

Task<std::vector<SandboxInfo>> Node::stop_each(const std::vector<std::shared_ptr<Sandbox>>& sandboxes,
                                               const std::string& why) {
  for (const auto& sandbox : sandboxes) sandbox->end(EndReason::requested, why);
  std::vector<SandboxInfo> infos;
  for (const auto& sandbox : sandboxes) {
    co_await sandbox->wait_until_gone();
    infos.push_back(sandbox->info());
  }
  sort_by_age(infos);
  co_return infos;
}

Task<std::shared_ptr<Sandbox>> Node::require_live(const std::string& id) {
  if (auto sandbox = find_live(id)) co_return sandbox;
  const Record record = co_await find_ended(id);
  throw error_of_ended(record);
}

Task<SandboxInfo> Node::change(const std::string& id, Change change) {
  const auto sandbox = co_await require_live(id);
  co_await (*sandbox.*change)();
  co_return describe(*sandbox);
}

Task<std::vector<SandboxInfo>> Node::change_job(const Filter& job, Change change) {
  const auto sandboxes = find_live(job);
  const SandboxChange each = [change](Sandbox& sandbox) { return (sandbox.*change)(); };
  co_await change_together(services_.loop, sandboxes, each);
  co_return co_await list(job, false);
}

Task<std::unique_ptr<Call>> Node::call(const std::string& id, async::Cancellation& cancellation) {
  auto sandbox = co_await require_live(id);
  co_return std::make_unique<Call>(services_, std::move(sandbox), cancellation);
}

void Node::begin_stopping() {
  services_.stopping.request_stop();
  services_.logs.stop();
}

void Node::detach() {
  services_.images.snapshots().end_collecting();
  services_.monitor.stop();
  for (const auto& [id, sandbox] : live_) sandbox->detach();
  services_.gateway.let_go(live_.empty());
}

}  // namespace dsec::node
