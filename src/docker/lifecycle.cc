#include <boost/json/value_from.hpp>

#include "base/text.h"
#include "codec/json.h"
#include "docker/options.h"
#include "docker/published_ports.h"
#include "docker/routes.h"
#include "docker/streams.h"

namespace dsec::docker {
namespace {

constexpr int64_t kSecondsForRemoval = 2;  // It waits for attached clients, which may never read.
constexpr int64_t kLongestStop = 24 * 3600;

// As PID 1 such a command would outlive a `pkill` inside, and the container with it. It has no state to lose.
bool only_keeps_alive(std::vector<std::string> argv) {
  const auto runs = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, argv[0].substr(argv[0].rfind('/') + 1)) > 0;
  };
  if (argv.size() == 3 && runs({"sh", "bash"}) && argv[1] == "-c") {
    const std::vector<std::string_view> words = split(trim(argv[2]), ' ');
    argv = std::vector<std::string>(words.begin(), words.end());
  }
  return (runs({"sleep"}) && argv.size() == 2) || (runs({"sh", "bash", "cat"}) && argv.size() == 1) ||
         (runs({"tail"}) && argv.size() == 3 && argv[2] == "/dev/null");
}

Task<> run_main(Visit& visit, const Container& container) {
  const Config& config = container.config;
  Ask ask = ask_sandbox("POST", container.sandbox(), {"main"});
  ask.json = describe_streams(config.has_terminal, config.terminal_size, config.opens_stdin);
  (*ask.json)["argv"] = json::value_from(config.argv());
  (*ask.json)["revive"] = only_keeps_alive(config.argv());
  // The CLI attaches first. docker-py asks for the logs afterwards, and counts on the container's being slow.
  (*ask.json)["least_life"] = visit.is_from_cli() ? 0 : 1;
  // Its client's leaving would part the start from the record of it.
  foreign::Api lasting(visit.api, true);
  try {
    co_await lasting.call(ask);
  } catch (const Error& error) {
    if (error.code() == Code::command_not_found || error.code() == Code::command_not_executable)
      throw Objection(400, describe_start_failure(error));
    if (error.code() != Code::process_exists) throw;
  }
}

Task<> start(Visit& visit, const Container& container) {
  std::exception_ptr failure;
  try {
    co_await visit.ports.publish(visit.api, container);
    co_return co_await run_main(visit, container);
  } catch (const Error& error) {
    if (error.code() == Code::permission_denied) throw;
    failure = std::current_exception();
  }
  visit.ports.withdraw(container.sandbox());
  const Ask removal = ask_sandbox("DELETE", container.sandbox());
  if (container.removes_itself()) co_await visit.api.call(removal);  // The CLI waits for that.
  std::rethrow_exception(failure);
}

Task<> send_signal(Visit& visit, const Container& container, int signal) {
  const std::string process = main_process(container.runs());
  Ask ask = ask_sandbox("DELETE", container.sandbox(), {"processes", process});
  if (signal != SIGKILL) {
    ask.method = "POST";
    ask.path.emplace_back("signal");
    ask.json.emplace()["signal"] = signal;
  }
  try {
    co_await visit.api.call(ask);
  } catch (const Error& error) {
    if (error.code() != Code::sandbox_stopped) throw;
  }
}

Task<> await_end(Visit& visit, const Container& container) {
  const std::string sandbox = container.sandbox();
  co_await await_run(visit.api, sandbox, "ended", container.runs());
  visit.ports.withdraw(sandbox);
  if (container.removes_itself()) co_await await_run(visit.api, sandbox, "gone", 1, kSecondsForRemoval);
}

Task<> stop(Visit& visit, Container& container) {
  const int signal =
      visit.query("signal").empty() ? container.config.stop_signal : parse_signal(visit.query("signal"));
  int64_t timeout = visit.number("t").value_or(container.config.stop_timeout);
  if (timeout < 0 || timeout > kLongestStop) timeout = kLongestStop;
  const std::string sandbox = container.sandbox();
  co_await send_signal(visit, container, signal);
  Container later = container;
  if (timeout > 0) later.info = co_await await_run(visit.api, sandbox, "ended", container.runs(), timeout);
  if (later.is_running()) co_await send_signal(visit, container, SIGKILL);
  co_await await_end(visit, container);
}

Task<> not_modified(Visit& visit) { return visit.exchange.respond(304, "text/plain", {}); }

Task<> change_pause(Visit& visit, const Container& container, const char* change) {
  const Ask ask = ask_sandbox("POST", container.sandbox(), {change});
  co_await visit.api.call(ask);
  co_await visit.no_content();
}

}  // namespace

Task<> start_container(Visit& visit) {
  visit.refuse_queries({"checkpoint"});
  const Container container = co_await find_container(visit, visit.subject);
  container.require_unpaused();
  if (container.is_running()) co_return co_await not_modified(visit);
  co_await start(visit, container);
  co_await visit.no_content();
}

Task<> stop_container(Visit& visit) {
  Container container = co_await find_container(visit, visit.subject);
  if (!container.is_running()) co_return co_await not_modified(visit);
  co_await stop(visit, container);
  co_await visit.no_content();
}

Task<> restart_container(Visit& visit) {
  Container container = co_await find_container(visit, visit.subject);
  if (container.removes_itself()) throw unsupported("restarting a container with AutoRemove");
  if (container.is_running()) co_await stop(visit, container);
  container = co_await find_container(visit, visit.subject);
  co_await start(visit, container);
  co_await visit.no_content();
}

Task<> kill_container(Visit& visit) {
  const int signal = visit.query("signal").empty() ? SIGKILL : parse_signal(visit.query("signal"));
  const Container container = co_await find_container(visit, visit.subject);
  container.require_running();
  co_await send_signal(visit, container, signal);
  if (signal == SIGKILL) co_await await_end(visit, container);
  co_await visit.no_content();
}

Task<> wait_for_container(Visit& visit) {
  const std::string condition = visit.query("condition").empty() ? "not-running" : visit.query("condition");
  if (condition != "not-running" && condition != "next-exit" && condition != "removed")
    throw Objection(400, "invalid condition: " + quote(condition));
  // One that has removed itself still has its result.
  Container container = co_await find_container_or_remains(visit, visit.subject);
  const std::string sandbox = container.sandbox();
  // The CLI starts the container only once it has this head.
  if (condition != "not-running") co_await visit.exchange.send_piece("application/json", {}, {}, false);
  const char* const until = condition == "removed" ? "gone" : "ended";
  std::optional<Error> failure;
  try {
    if (condition != "not-running" || container.is_running())
      container.info = co_await await_run(visit.api, sandbox, until, container.current_run());
    const std::optional<Error> its_own = container.failure();
    if (its_own && its_own->fault() == Fault::platform) throw Error(*its_own);
  } catch (const Error& error) {
    if (!visit.exchange.has_begun_response()) throw;
    failure = error;
  }
  json::object result;
  result["StatusCode"] = failure ? kPlatformFailed : container.exit_code();
  result["Error"] = nullptr;
  if (failure) result["Error"].emplace_object()["Message"] = codec::as_text(message_of(*failure));
  co_await visit.send_line(result, true);
}

Task<> pause_container(Visit& visit) {
  const Container container = co_await find_container(visit, visit.subject);
  container.require_running();
  if (container.status() == "paused") throw conflict("container " + container.id() + " is already paused");
  co_await change_pause(visit, container, "pause");
}

Task<> unpause_container(Visit& visit) {
  const Container container = co_await find_container(visit, visit.subject);
  if (container.status() != "paused") throw conflict("Container " + container.id() + " is not paused");
  co_await change_pause(visit, container, "resume");
}

Task<> remove_container(Visit& visit) {
  visit.refuse_queries({"link"});
  const Container container = co_await find_container_or_remains(visit, visit.subject);
  if (container.status() == "removed") throw Objection(404, "No such container: " + visit.subject);
  if (container.is_running() && !visit.flag("force")) {
    throw conflict("cannot remove container \"/" + container.name() +
                   "\": container is running: stop the container before removing or force remove");
  }
  const Ask ask = ask_sandbox("DELETE", container.sandbox());
  co_await visit.api.call(ask);
  visit.ports.withdraw(container.sandbox());
  co_await visit.no_content();
}

}  // namespace dsec::docker
