// The parts of Sandbox and Node that say what a sandbox has been up to.

#include <fmt/format.h>

#include <atomic>
#include <set>

#include "node/agent_call.h"
#include "node/audit/program_changes.h"
#include "node/node.h"

namespace dsec::node {
namespace {

using async::Task;

// Code inside can make a look at its processes wait, and that must not hold its stop up for long.
constexpr std::chrono::seconds kExaminationPatience(10);

struct Examination {
  std::vector<Finding> findings;
  async::Event is_over;
  std::atomic<bool> is_wanted = true;
};

void add_limits(std::vector<Finding>& findings, const backend::Traces& traces) {
  if (traces.memory_kills > 0)
    findings.push_back({"limit", "memory", "a process was killed for memory", traces.memory_kills});
  if (traces.has_reached_process_limit) findings.push_back({"limit", "processes", "it reached pids_limit"});
  if (traces.has_full_disk) findings.push_back({"limit", "disk", "its disk is full"});
}

Task<> add_processes(Services& services, const backend::Instance& instance, const backend::Traces& traces,
                     std::vector<Finding>& findings) {
  if (traces.processes.empty()) co_return;
  const std::set<int> asked_for = co_await pids_started_by_calls(services.loop, instance);
  for (const auto& [pid, command] : traces.processes) {
    if (!asked_for.contains(pid)) findings.push_back({"process", command, fmt::format("pid {}", pid)});
  }
  if (traces.unlisted_processes > 0)
    findings.push_back({"unlisted", "process", "more are running", traces.unlisted_processes});
}

Finding incomplete(const std::string& why) { return {"incomplete", "*", why}; }

// In turn, so that a sandbox that makes it wait holds one thread at most.
Task<> examine_instance(Services& services, std::weak_ptr<const backend::Instance> watched, Setting setting,
                        std::shared_ptr<async::Turnstile> turns, std::shared_ptr<Examination> examination) {
  const async::Turnstile::Place turn = co_await turns->enter();
  std::vector<Finding>& findings = examination->findings;
  std::shared_ptr<const backend::Instance> instance;
  try {
    std::vector<Finding> programs;
    backend::Traces traces;
    co_await services.audits.run([&] {
      if (examination->is_wanted) instance = watched.lock();
      if (!instance) throw Error(Code::sandbox_stopped, "it has ended");
      traces = instance->traces();
      try {
        programs = find_program_changes(services.images, *instance, setting);
      } catch (const Error& error) {
        programs = {incomplete(error.what())};
      }
    });
    findings = std::move(programs);
    add_limits(findings, traces);
    co_await add_processes(services, *instance, traces, findings);
  } catch (const std::exception& error) {
    findings.push_back(incomplete(error.what()));
  }
  // Letting go of the last hold on an instance may block.
  if (instance.use_count() == 1) co_await services.audits.run([&] { instance.reset(); });
  instance.reset();
  examination->is_over.set();
}

}  // namespace

Task<std::vector<Finding>> Sandbox::examine() {
  if ((commands == 0 && !has_had_file_calls) || record_.is_transient || !record_.has_agent())
    co_return std::vector<Finding>();
  if (!examination_turns_) examination_turns_ = std::make_shared<async::Turnstile>(1);
  const auto examination = std::make_shared<Examination>();
  services_.loop.spawn(
      examine_instance(services_, instance_, record_.setting(), examination_turns_, examination));
  const bool in_time = co_await examination->is_over.wait(kExaminationPatience);
  examination->is_wanted = false;
  std::vector<Finding> findings = examination->findings;
  if (timeouts > 0) findings.push_back({"limit", "time", "a command timed out", timeouts});
  if (cut_outputs > 0) findings.push_back({"limit", "output", "a command's output was cut", cut_outputs});
  if (!in_time) findings.push_back(incomplete("the look at it took over 10 s"));
  co_return findings;
}

Task<std::vector<Finding>> Node::audit(const std::string& id) {
  std::optional<std::vector<Finding>> own;
  if (const auto sandbox = find_live(id)) {
    if (!sandbox->record().end) own = co_await sandbox->examine();
    if (sandbox->record().end) {
      own.reset();
      co_await sandbox->wait_until_gone();
    }
  }
  if (!own) {
    const Evidence stored = co_await find_evidence(id);
    own = findings_from_json(stored.findings);
    const Record record = co_await find_ended(id);
    if (record.end->is_failure() && own->empty()) own->push_back(incomplete("the sandbox was lost"));
  }
  const std::string refusals = co_await network_refusals(id);
  std::vector<Finding> findings = findings_from_refusals(refusals);
  std::ranges::move(*own, std::back_inserter(findings));
  co_return findings;
}

}  // namespace dsec::node
