#include "vm/attendant.h"

#include <netinet/in.h>
#include <unistd.h>

#include <thread>

#include "vm/dhcp.h"
#include "vm/replies.h"

namespace dsec::vm {

constexpr std::chrono::milliseconds kBetweenBootLooks(100);
constexpr uint16_t kDhcpClientsPort = 68;

Attendant::Attendant(Machine& machine) : machine_(machine), dhcp_(machine.link().listen_for_dhcp()) {}

void Attendant::end_boot() {
  boot_.reset();
  for (const Fd& call : std::exchange(awaiting_boot_, {})) reply(call.get(), wire::Type::done);
}

void Attendant::watch(Polls& polls) const {
  polls.watch(dhcp_.get(), POLLIN);
  for (const Unread& unread : unread_) polls.watch(unread.call.get(), POLLIN);
  dialer_.watch(polls);
}

void Attendant::advance(const Polls& polls) {
  if (polls.events(dhcp_.get()) != 0) lease_address();
  dialer_.advance(polls);
  unread_.remove_if([this](Unread& unread) { return read(unread); });
}

std::optional<Steady::time_point> Attendant::tend(bool is_paused) {
  if (boot_ && Steady::now() >= look_at_) {
    look_at_ = Steady::now() + kBetweenBootLooks;
    if (boot_->has_booted(has_leased_)) end_boot();
  }
  const auto due = sooner(dialer_.due(), is_paused ? std::nullopt : desk_.tend());
  return boot_ ? sooner(due, look_at_) : due;
}

// False until the whole request has come.
bool Attendant::read(Unread& unread) {
  std::array<char, 16 * kKiB> buffer;
  ssize_t count = 0;
  while ((count = ::read(unread.call.get(), buffer.data(), buffer.size())) > 0)
    unread.bytes.append(buffer.data(), count);
  const bool has_left = count == 0 || errno != EAGAIN;
  wire::HeaderBytes bytes{};
  if (unread.bytes.copy(bytes.data(), bytes.size()) < bytes.size()) return has_left;
  const wire::Header header = wire::decode_header(bytes, wire::kMaxRequestBytes);
  if (unread.bytes.size() < bytes.size() + header.length) return has_left;
  serve(std::move(unread.call), header.type, std::string_view(unread.bytes).substr(bytes.size()));
  return true;
}

void Attendant::serve(Fd call, wire::Type type, std::string_view payload) {
  if (type == wire::Type::input) return desk_.take(std::move(call), wire::decode<wire::Input>(payload));
  if (type == wire::Type::connect)
    return dialer_.take(std::move(call), wire::decode<wire::Connect>(payload).port);
  if (type == wire::Type::await_boot) {
    awaiting_boot_.push_back(std::move(call));
    return boot_ ? void() : end_boot();
  }
  if (!machine_.is_running()) return refuse(call.get(), {Code::unavailable, "it has been paused meanwhile"});
  try {
    hand_over(call.get(), take_screenshot(machine_).get());
  } catch (const Error& error) {
    machine_.throw_if_ended();
    refuse(call.get(), error);
  }
}

void Attendant::lease_address() {
  std::this_thread::sleep_for(
      std::chrono::milliseconds(1));  // The keeper's CPU is not the sandbox's to spend.
  std::array<char, 2 * kKiB> buffer;
  const ssize_t count = ::read(dhcp_.get(), buffer.data(), buffer.size());
  const auto answer =
      answer_dhcp({buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))}, machine_.plan().gateway);
  if (!answer) return;
  has_leased_ = true;
  const sockaddr_in all{
      .sin_family = AF_INET, .sin_port = htons(kDhcpClientsPort), .sin_addr = {INADDR_BROADCAST}};
  ::sendto(dhcp_.get(), answer->data(), answer->size(), 0, reinterpret_cast<const sockaddr*>(&all),
           sizeof all);
}

}  // namespace dsec::vm
