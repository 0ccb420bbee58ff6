// The part of Keeper that sorts the node's calls, and answers those that the guest can't.

#include <unistd.h>

#include <algorithm>

#include "base/process.h"
#include "vm/keeper.h"
#include "vm/replies.h"

namespace dsec::vm {
namespace {

using wire::Type;

constexpr std::chrono::seconds kLendingPatience(60);
constexpr std::chrono::milliseconds kBetweenLooksForAgent(500);

// Whether it ends even while the commands are frozen, by the start of its request. Others may wait for any
// time.
bool is_brief(Type type, std::string_view request) try {
  if (type == Type::control)
    return wire::decode<wire::Control>(request).action != wire::Control::Action::wait;
  if (type == Type::read_output) return !wire::decode<wire::ReadOutput>(request).follows;
  return type != Type::run && type != Type::write_input && type != Type::connect;
} catch (const Error&) {
  return true;
}

bool is_keepers_own(Type type) {
  return type == Type::keep_network || (type >= Type::read_console && type <= Type::cut_calls) ||
         type == Type::claim || type == Type::capture_for_image;
}

bool is_for_attendant(Type type) { return type >= Type::screenshot && type <= Type::await_boot; }

// From then on a crash may be the sandbox's doing.
bool is_use(Type type, std::string_view request) {
  if (type == Type::write_layer) return wire::decode<trunk::Unpack>(request).has_sandboxes_work;
  return type == Type::run || type == Type::write_file || type == Type::write_tree || type == Type::input ||
         type == Type::connect || type == Type::change_file;
}

// Unread bytes would turn the close into a reset, which may overtake the reply.
void skip_request(int call) {
  for (std::array<char, 16 * kKiB> buffer{}; ::read(call, buffer.data(), buffer.size()) > 0;) {
  }
}

}  // namespace

Fd Keeper::swap_for_connection(int call) try {
  auto [ours, theirs] = make_tcp_pair();
  send_packet(call, wire::frame_bytes(Type::done), std::array{theirs.get()});
  return std::move(ours);
} catch (const Error& error) {
  refuse(call, error);
  return {};
}

// False until the call has said what it is.
bool Keeper::dispatch(Fd& call) {
  constexpr size_t kHeader = sizeof(wire::HeaderBytes);
  std::array<char, kKiB> start{};
  const ssize_t count = ::recv(call.get(), start.data(), start.size(), MSG_PEEK);
  if (count < static_cast<ssize_t>(kHeader)) return count >= 0 || errno != EAGAIN;
  const auto type = static_cast<Type>(start[1]);
  try {
    if (answer(call.get(), type)) return true;
    if (!machine_.is_running()) wake(false);
  } catch (const Error& error) {
    if (is_fatal(error)) throw;
    const Error told = error.fault() == Fault::request ? error : explain(error);
    // The agent never says this, so the node knows whose failure it is.
    refuse(call.get(),
           is_keepers_own(type) ? told : Error(Code::unavailable, told.what()).within("it can't wake yet"));
    return true;
  }
  if (type == Type::stop_clock || type == Type::start_clock) is_paused_ = type == Type::stop_clock;
  const std::string_view request = std::string_view(start.data(), count).substr(kHeader);
  const bool is_done_outside = attendant_ && (is_for_attendant(type) ||
                                              (type == Type::connect && !machine_.plan().computer.has_agent));
  if (is_done_outside || has_agent_) has_been_used_ = has_been_used_ || is_use(type, request);
  if (is_done_outside) {
    attendant_->take(std::move(call));
  } else if (has_agent_) {
    trunk_.carry(std::move(call), type, is_brief(type, request));
  } else {
    stand_in_for_agent(std::move(call), type);
  }
  return true;
}

// False if the guest must be awake for it.
bool Keeper::answer(int call, Type type) {
  const bool is_settled =
      (type == Type::stop_clock && !machine_.is_running()) || (type == Type::ping && !has_agent_);
  if (!is_keepers_own(type) && !is_settled) return false;
  skip_request(call);
  std::string payload;
  switch (type) {
    case Type::ping:
      payload = wire::encode(wire::Status{wire::kLevel});
      break;
    case Type::keep_network:
      payload = wire::encode(wire::KeptNetwork{machine_.link().lend_namespace()});
      break;
    case Type::read_console:
      payload = machine_.console().bytes();
      break;
    case Type::capture:
    case Type::capture_for_image:
      lend_files(call, type == Type::capture ? Machine::Keeping::for_forks : Machine::Keeping::for_image);
      return true;
    case Type::cut_calls:
      trunk_.close_calls();
      return true;
    case Type::sleep:
      if (is_paused_) put_to_sleep(Machine::Keeping::for_long);
      break;
    case Type::claim:
      is_paused_ = false;
      wake(true);
      break;
    case Type::follow_link:
      machine_.link().follow(machine_.plan().gateway);
      if (!attendant_) {
        trunk_.send(trunk::Signal::address,
                    wire::encode(trunk::Address{machine_.link().address(), machine_.plan().gateway}));
      }
      break;
    default:
      break;
  }
  reply(call, Type::done, payload);
  return true;
}

Error Keeper::agent_is_away() {
  if (has_been_used_)
    return {Code::sandbox_interfered,
            "its agent is not running: the guest is rebooting or asleep, or has stopped that"};
  return {Code::boot_failed, "its agent has not started" + last_lines(machine_.console().bytes())};
}

void Keeper::stand_in_for_agent(Fd call, Type type) {
  const bool is_of_pause = type == Type::stop_clock || type == Type::start_clock;
  const bool may_come_back = machine_.plan().computer.has_agent;
  const bool is_look = type == Type::read_traces || type == Type::renew_report;
  if (may_come_back && !is_of_pause && !is_look) return held_.push_back(std::move(call));
  skip_request(call.get());
  if (is_of_pause) return reply(call.get(), Type::done);
  refuse(call.get(), may_come_back ? agent_is_away() : Error(Code::unsupported, "this VM has no agent"));
}

// They wait as long as a boot may take.
std::optional<Steady::time_point> Keeper::tend_held_calls() {
  if (held_.empty()) return std::nullopt;
  const std::chrono::microseconds patience(machine_.plan().computer.boot_patience_us);
  if (without_agent_.sample(machine_.qemu()) < patience) return Steady::now() + kBetweenLooksForAgent;
  for (const Fd& call : std::exchange(held_, {})) {
    skip_request(call.get());
    refuse(call.get(), agent_is_away());
  }
  return std::nullopt;
}

void Keeper::lend_files(int call, Machine::Keeping keeping) {
  if (machine_.has_3d()) {
    throw Error(
        Code::unsupported,
        "QEMU can't save a guest that has 3D, so it can't be forked or packed; start it with the display "
        "\"virtio_2d\"");
  }
  if (keeping == Machine::Keeping::for_image && !machine_.is_running()) wake(false);
  put_to_sleep(keeping);
  set_nonblocking(call, false);
  reply(call, Type::done);
  send_bundle(call, wire::encode(machine_.plan()), machine_.piece_files());
  wait_readable(call, kLendingPatience);
}

}  // namespace dsec::vm
