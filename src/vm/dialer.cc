#include "vm/dialer.h"

#include <netinet/in.h>

#include "vm/link.h"
#include "vm/replies.h"

namespace dsec::vm {
namespace {

constexpr std::chrono::seconds kDialingPatience(10);

Error closed_port(uint16_t port, int reason) {
  const char* const hint = reason == ETIMEDOUT ? "; the guest may have a firewall, or no address" : "";
  const Error error = system_error("connect to port " + std::to_string(port) + " of the sandbox", reason);
  return {Code::port_closed, error.what() + std::string(hint), reason};
}

}  // namespace

void Dialer::take(Fd call, uint16_t port) {
  Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_in place{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(kGuestsAddress)}};
  if (!socket || (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) < 0 &&
                  errno != EINPROGRESS))
    return refuse(call.get(), system_error("connect to the guest"));
  attempts_.push_back({std::move(call), std::move(socket), port, Steady::now() + kDialingPatience});
}

void Dialer::watch(Polls& polls) const {
  for (const Attempt& attempt : attempts_) polls.watch(attempt.socket.get(), POLLOUT);
}

std::optional<Steady::time_point> Dialer::due() const {
  return attempts_.empty() ? std::nullopt : std::optional(attempts_.front().deadline);
}

void Dialer::advance(const Polls& polls) {
  attempts_.remove_if([&](const Attempt& attempt) {
    int reason = ETIMEDOUT;
    socklen_t size = sizeof reason;
    if (polls.events(attempt.socket.get()) != 0) {
      ::getsockopt(attempt.socket.get(), SOL_SOCKET, SO_ERROR, &reason, &size);
    } else if (Steady::now() < attempt.deadline) {
      return false;
    }
    reason == 0 ? hand_over(attempt.call.get(), attempt.socket.get())
                : refuse(attempt.call.get(), closed_port(attempt.port, reason));
    return true;
  });
}

}  // namespace dsec::vm
