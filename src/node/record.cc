#include "node/record.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace dsec::node {
namespace {

constexpr auto kStates =
    std::to_array<std::string_view>({"creating", "running", "paused", "stopping", "stopped", "failed"});

}  // namespace

std::string_view name_of(State state) { return kStates.at(static_cast<size_t>(state)); }

std::string_view name_of(EndReason reason) { return kEndReasons.at(static_cast<size_t>(reason)); }

EndReason end_reason_named(std::string_view name) {
  const auto* found = std::ranges::find(kEndReasons, name);
  if (found == kEndReasons.end())
    throw Error(Code::unreadable_data, "unknown reason for an end: " + quote(name));
  return static_cast<EndReason>(found - kEndReasons.begin());
}

void Record::inherit(const image::Defaults& defaults) {
  inherited = setting_of(defaults);
  entrypoint = defaults.entrypoint;
  cmd = defaults.cmd;
}

std::vector<std::string> Record::with_own_grants(std::vector<std::string> grants) const {
  if (!rollout.empty()) grants.push_back(net::grant_of_node(net::kModelHost));
  if (is_worker) grants.push_back(net::grant_of_node(net::kApiHost));
  return grants;
}

bool Filter::matches(const Record& record) const {
  const SandboxSpec& spec = record.spec;
  if (with_subprojects ? !iam::is_within(record.owner.project, project) : record.owner.project != project)
    return false;
  if (rollout && rollout != record.rollout) return false;
  return (!job || job == spec.job) && std::ranges::all_of(labels, [&](const auto& wanted) {
           const auto found = spec.labels.find(wanted.first);
           return found != spec.labels.end() && found->second == wanted.second;
         });
}

double booted_at() {
  timespec up{};
  ::clock_gettime(CLOCK_BOOTTIME, &up);
  return unix_now() - static_cast<double>(up.tv_sec);
}

SandboxInfo info_of_ended(Record record, std::string node) {
  const State state = record.end->final_state();
  return {.record = std::move(record), .state = state, .node = std::move(node)};
}

Error error_of_ended(const Record& record) {
  if (record.end->reason == EndReason::lost) {
    return {Code::sandbox_lost, "sandbox " + record.id + " was lost: " + record.end->message};
  }
  if (record.end->reason == EndReason::crashed)
    return {Code::sandbox_crashed, "sandbox " + record.id + " crashed: " + record.end->message};
  return {Code::sandbox_stopped, "sandbox " + record.id + " was stopped: " + record.end->message};
}

Error agent_died(const Record& record) {
  return {Code::sandbox_lost, "the agent of sandbox " + record.id + " died"};
}

}  // namespace dsec::node
