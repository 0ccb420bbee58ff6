#include "node/process_calls.h"

#include <array>

#include "node/requests.h"

namespace dsec::node {
namespace {

using async::Task;
using wire::Type;
using Action = wire::Control::Action;

constexpr size_t kMaxListed = 65536;

constexpr std::array kOffsets{Type::offsets};
constexpr std::array kProcess{Type::process};
constexpr std::array kProcesses{Type::process, Type::done};
constexpr std::array kOutput{Type::data, Type::error_output, Type::exit, Type::done};

void require_known(const wire::Exit& exit) {
  if (exit.outcome > wire::Outcome::out_of_memory)
    throw Error(Code::internal, "a command's outcome is unknown");
}

Task<> begin(Call& call, Type type, std::string_view request, bool only_looks = false) {
  const Attempt attempt{.type = type, .level = 1, .ends_pause = !only_looks};
  co_await call.begin(attempt, request);
}

Task<wire::ProcessInfo> control(Call& call, const wire::Control& control) {
  const std::string request = wire::encode(control);
  co_await begin(call, Type::control, request, control.action == Action::inspect);
  const FrameView frame = co_await call.receive(kProcess);
  co_return decode_process(frame.payload);
}

}  // namespace

wire::ProcessInfo decode_process(std::string_view payload) {
  auto info = wire::decode<wire::ProcessInfo>(payload);
  require_known(info.exit);
  if (info.kind > wire::ProcessKind::shell) throw Error(Code::internal, "a process is of an unknown kind");
  return info;
}

Task<std::vector<wire::ProcessInfo>> list_processes(Call& call) {
  co_await begin(call, Type::list_processes, {}, true);
  std::vector<wire::ProcessInfo> infos;
  for (;;) {
    const FrameView frame = co_await call.receive(kProcesses);
    if (frame.type == Type::done) co_return infos;
    if (infos.size() == kMaxListed) throw Error(Code::internal, "the agent sent too many processes");
    infos.push_back(decode_process(frame.payload));
  }
}

Task<wire::ProcessInfo> inspect_process(Call& call, const std::string& id, bool awaits_end) {
  const wire::Control request{id, awaits_end ? Action::wait : Action::inspect};
  wire::ProcessInfo info = co_await control(call, request);
  if (info.has_ended) call.check_exit(info.exit);
  co_return info;
}

Task<wire::ProcessInfo> kill_process(Call& call, const std::string& id) {
  const wire::Control request{id, Action::kill};
  co_return co_await control(call, request);
}

Task<> signal_process(Call& call, const std::string& id, int64_t number,
                      const std::optional<std::string>& name) {
  validate_signal(number);
  const wire::Control request{id, Action::signal, name_or_random("id", name), static_cast<int32_t>(number)};
  co_await control(call, request);
}

Task<> resize_terminal(Call& call, const std::string& id, const TerminalSize& size) {
  validate(size);
  const wire::Control request{.process = id,
                              .action = Action::resize,
                              .rows = static_cast<uint16_t>(size.rows),
                              .columns = static_cast<uint16_t>(size.columns)};
  co_await control(call, request);
}

Task<> write_input(Call& call, const std::string& id, const WriteSpec& spec, async::Input& input) {
  const std::string request =
      wire::encode(wire::WriteInput{id, name_or_random("writer", spec.writer), spec.offset, spec.closes});
  co_await begin(call, Type::write_input, request);
  co_await call.exchange(input, call.agent().send_all(input), call.await_done());
}

bool dismiss_while_paused(Call& call, const std::string& id, const ReadSpec& spec) {
  constexpr uint64_t kPastAllOutput = uint64_t{1} << 53;
  if (!call.sandbox().is_paused() || !spec.reader || spec.follows ||
      std::min(spec.offsets.output, spec.offsets.error_output) < kPastAllOutput)
    return false;
  call.if_caller_leaves({id, Action::dismiss, name_or_random("reader", spec.reader)});
  return true;
}

Task<wire::Offsets> begin_reading(Call& call, const std::string& id, const ReadSpec& spec, bool only_looks) {
  validate(spec.patience);
  const std::string reader = name_or_random("reader", spec.reader);
  const std::string request = wire::encode(
      wire::ReadOutput{id, reader, spec.follows, to_microseconds(spec.patience.seconds), spec.offsets});
  co_await begin(call, Type::read_output, request, only_looks);
  if (spec.patience.seconds > 0 && !spec.patience.covers_hangup)
    call.if_caller_leaves({id, Action::dismiss, reader});
  const FrameView frame = co_await call.receive(kOffsets);
  co_return wire::decode<wire::Offsets>(frame.payload);
}

Task<std::optional<wire::Exit>> relay_output(Call& call, uint64_t max_output, async::Output& output,
                                             async::Output& error_output) {
  std::array<uint64_t, 2> sent{};
  for (;;) {
    const FrameView frame = co_await call.receive(kOutput);
    if (frame.type == Type::done) co_return std::nullopt;
    if (frame.type == Type::exit) {
      const auto exit = wire::decode<wire::Exit>(frame.payload);
      require_known(exit);
      call.check_exit(exit);
      co_await call.check_room(exit);
      co_return exit;
    }
    const bool is_error = frame.type == Type::error_output;
    uint64_t& count = sent[is_error ? 1 : 0];
    count += frame.payload.size();
    if (count > max_output) throw Error(Code::internal, "the agent sent too much output");
    async::Output& destination = is_error ? error_output : output;
    co_await destination.write(frame.payload);
  }
}

}  // namespace dsec::node
