#include "node/main_process.h"

#include "base/on_exit.h"
#include "node/commands.h"
#include "node/process_calls.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr std::chrono::seconds kTimeForReadersToReturn(10);

// Not by a Call, which would keep the sandbox from ever being idle.
Task<> outlive(Services& services, Sandbox& sandbox, const std::string& process) {
  const std::string request = wire::encode(wire::Control{process, wire::Control::Action::outlive});
  while (!sandbox.is_let_go()) {
    try {
      const auto instance = sandbox.instance();
      if (!instance) co_return;
      AgentCall call(services.loop, *instance);
      const async::Cancellation::Hook hook(sandbox.letting_go, [&call] { call.cancel(); });
      co_await call.send(wire::Type::control, request);
      const auto reply = co_await call.receive();
      if (reply) co_return;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): as when a VM's calls are cut, it tries again.
    }
    co_await sandbox.wait_until_let_go(std::chrono::seconds(1));
  }
}

Task<> note_run(Sandbox& sandbox, const MainRun& run) {
  const std::function<void(Course&)> change = [&run](Course& course) { course.main = run; };
  co_await sandbox.note_in_course(change);
}

Task<> keep_for(std::shared_ptr<Sandbox> sandbox, async::Duration time) {
  if (!sandbox->record().spec.stops_with_main) co_return;
  Sandbox::Activity activity(*sandbox);
  activity.quieten();
  co_await sandbox->wait_until_let_go(time);
}

Task<> follow_main(Services& services, std::shared_ptr<Sandbox> sandbox) {
  MainRun run = sandbox->record().course.main.value();
  const std::string process = run.process();
  co_await outlive(services, *sandbox, process);
  if (sandbox->is_let_go() || sandbox->record().end) co_return;
  const Sandbox::Activity activity(*sandbox);
  try {
    Call call(services, sandbox, sandbox->letting_go);
    const wire::ProcessInfo info = co_await inspect_process(call, process, false);
    if (!info.has_ended) throw Error(Code::internal, "the agent would not wait for the main process");
    co_await call.check_room(info.exit);
    run.exit = info.exit;
  } catch (const std::exception&) {
    run.error = current_error();
  }
  run.ended_at = unix_now();
  if (!services.stopping.stop_requested()) co_await note_run(*sandbox, run);
}

bool has_come(const MainWait& wait, const Course& course) {
  if (!course.main || wait.until == MainWait::Until::gone) return false;
  if (course.main->number != wait.run) return course.main->number > wait.run;
  return wait.until == MainWait::Until::started || course.main->ended_at;
}

}  // namespace

Task<> start_main(Call& call, const std::shared_ptr<Sandbox>& sandbox, CommandSpec spec,
                  async::Duration least_life) {
  validate(spec);
  spec.is_main = true;
  const async::Turnstile::Place turn = co_await sandbox->main_turns.enter();
  const Course& course = sandbox->record().course;
  if (course.main_is_running()) throw Error(Code::process_exists, "the sandbox's main process is running");
  MainRun run{.number = course.main ? course.main->number + 1 : 1, .started_at = unix_now()};
  spec.id = run.process();
  spec.resumption.emplace();  // The last node may have died between the start and its record.
  try {
    const wire::ProcessInfo info = co_await start_process(call, spec);
    run.pid = info.pid;
  } catch (const Error& error) {
    if (error.fault() == Fault::platform || error.code() == Code::unsupported || sandbox->record().end) throw;
    run.error = error;
    run.ended_at = run.started_at;
  }
  co_await note_run(*sandbox, run);
  if (run.error) throw Error(*run.error);
  call.services().loop.spawn(keep_for(sandbox, least_life));
  call.services().loop.spawn(follow_main(call.services(), sandbox));
}

Task<> take_main_over(Services& services, std::shared_ptr<Sandbox> sandbox) {
  try {
    co_await sandbox->wait_until_running(async::kForever);
  } catch (const Error&) {
    co_return;
  }
  if (sandbox->record().course.main_is_running()) services.loop.spawn(follow_main(services, sandbox));
  co_await keep_for(sandbox, kTimeForReadersToReturn);
}

Task<> await_main(Sandbox& sandbox, const MainWait& wait, async::Cancellation& cancellation) {
  async::Event changed;
  sandbox.listeners.insert(&changed);
  const OnExit leave([&] { sandbox.listeners.erase(&changed); });
  const async::Cancellation::Hook hook(cancellation, [&changed] { changed.set(); });
  const async::Clock::time_point began = async::Clock::now();
  while (!has_come(wait, sandbox.record().course) && !sandbox.is_let_go()) {
    if (cancellation.is_requested()) throw async::client_hung_up();
    changed.clear();
    const bool is_endless = wait.patience == async::kForever;
    const async::Duration left = is_endless ? wait.patience : began + wait.patience - async::Clock::now();
    const bool in_time = co_await changed.wait(left);
    if (!in_time) co_return;
  }
  if (sandbox.has_moved_out()) throw Error(Code::unavailable, "the sandbox has moved to another node");
}

}  // namespace dsec::node
