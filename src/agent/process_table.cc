#include "agent/process_table.h"

#include <algorithm>

#include "base/text.h"

namespace dsec::agent {
namespace {

constexpr size_t kMaxStandingAlone = 1024;
constexpr size_t kMaxForgotten = 65536;
constexpr std::chrono::seconds kSweepSlack(5);  // So that one wake-up serves many.
constexpr size_t kMostLeftLying = 16;           // So little is not worth one, and goes at the next call.
constexpr uint64_t kMostBytesLeftLying = 64 << 10;

size_t hash_of(const std::string& id) { return std::hash<std::string>()(id); }

uint64_t bytes_of(const Process& process) {
  return process.log(0).end() - process.log(0).begin() + process.log(1).end() - process.log(1).begin();
}

bool stands_alone(const std::shared_ptr<Process>& process) {
  return process->kind() != wire::ProcessKind::command;
}

}  // namespace

std::pair<std::shared_ptr<Process>, bool> ProcessTable::admit(const wire::Run& run) {
  if (const auto found = by_id_.find(run.id); found != by_id_.end()) {
    if (run.resumes && found->second->kind() == run.kind) return {found->second, false};
    throw Error(Code::process_exists, "the sandbox already has a process " + quote(run.id));
  }
  if (run.resumes && (run.offsets != wire::Offsets{} || run.input_offset > 0 ||
                      std::ranges::count(forgotten_, hash_of(run.id)) > 0)) {
    throw Error(Code::output_lost, "process " + quote(run.id) + " has run, and is no longer remembered");
  }
  if (run.kind != wire::ProcessKind::command &&
      static_cast<size_t>(std::ranges::count_if(running_, stands_alone)) >= kMaxStandingAlone) {
    throw Error(Code::limit_exceeded, "a sandbox holds at most 1024 kept shells and spawned processes");
  }
  const auto& process = running_.emplace_back(std::make_shared<Process>(run, spool_));
  by_id_.emplace(run.id, process);
  return {process, true};
}

std::shared_ptr<Process> ProcessTable::find(const std::string& id) const {
  if (const auto found = by_id_.find(id); found != by_id_.end()) return found->second;
  if (std::ranges::count(forgotten_, hash_of(id)) > 0) {
    throw Error(Code::process_not_found, "process " + quote(id) + " has ended, and is no longer remembered");
  }
  const std::string missing = "the sandbox has no process " + quote(id);
  if (!has_predecessor_) throw Error(Code::process_not_found, missing);
  throw Error(Code::process_not_found, missing + ": it has rebooted, or killed its agent", EOWNERDEAD);
}

std::vector<wire::ProcessInfo> ProcessTable::list() const {
  std::vector<wire::ProcessInfo> infos;
  for (const auto& [id, process] : by_id_) {
    if (!process->has_ended() || (process->has_started() && !process->is_delivered)) {
      infos.push_back(process->describe());
    }
  }
  std::ranges::sort(infos, {}, &wire::ProcessInfo::started_at_us);
  return infos;
}

wire::Status ProcessTable::status() const {
  const uint64_t now_us = Clock::host_now().time_since_epoch() / std::chrono::microseconds(1);
  wire::Status status{.level = wire::kLevel};
  for (const auto& [id, process] : by_id_) {
    status.is_awaited = status.is_awaited || process->is_awaited();
    if (process->kind() != wire::ProcessKind::spawned) continue;
    const uint64_t since_us = process->has_ended() ? now_us - process->exit().ended_us : 0;
    status.since_spawned_us = std::min(status.since_spawned_us, since_us);
  }
  return status;
}

void ProcessTable::note_node_is_here() {
  for (const auto& process : running_) process->note_node_is_here();
}

void ProcessTable::watch(PollSet& polls) const {
  if (delivered_.bytes > kMostBytesLeftLying || delivered_.ended.size() > kMostLeftLying)
    polls.wake_at(delivered_.ended.front().kept_until + kSweepSlack);
}

void ProcessTable::sweep() {
  while (!delivered_.ended.empty() && delivered_.ended.front().kept_until <= Clock::now()) {
    forget_oldest(delivered_);
  }
}

void ProcessTable::advance() {
  std::erase_if(running_, [&](const std::shared_ptr<Process>& process) {
    if (process->has_ended()) put(process->is_delivered ? delivered_ : undelivered_, process);
    return process->has_ended();
  });
  sweep();
}

void ProcessTable::note_delivered(const std::shared_ptr<Process>& process) {
  process->is_delivered = true;
  const auto found = std::ranges::find(undelivered_.ended, process, &Ended::process);
  if (found == undelivered_.ended.end()) return;
  undelivered_.ended.erase(found);
  undelivered_.bytes -= bytes_of(*process);
  put(delivered_, process);
}

void ProcessTable::put(Shelf& shelf, std::shared_ptr<Process> process) {
  process->settle();
  shelf.bytes += bytes_of(*process);
  const auto kept_until = Clock::now() + process->patience;
  shelf.ended.push_back({std::move(process), kept_until});
  while (shelf.ended.size() > shelf.most || shelf.bytes > shelf.most_bytes) forget_oldest(shelf);
}

void ProcessTable::forget_oldest(Shelf& shelf) {
  const Process& process = *shelf.ended.front().process;
  if (forgotten_.size() == kMaxForgotten) forgotten_.pop_front();
  forgotten_.push_back(hash_of(process.id()));
  shelf.bytes -= bytes_of(process);
  by_id_.erase(process.id());
  shelf.ended.pop_front();
}

}  // namespace dsec::agent
