#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "async/pump.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/spawn_helper.h"
#include "net/gateway/gateway.h"

namespace dsec::net {
namespace {

using Action = Request::Action;

constexpr int kCallsAtOnce = 8;  // So that a change of rules need not wait behind new links.
constexpr size_t kOwnDescriptors = 256 + 2 * async::Pump::kMaxPipes;
constexpr size_t kDescriptorsPerFlow = 2;

// Takes the node's calls, on threads that may block.
struct Reception {
  async::Loop& loop;
  const Site& site;
  Gateway& gateway;

  static async::Task<> as_task(const std::function<void()>& step) { co_return step(); }
  void on_loop(const std::function<void()>& step) const { loop.block_on(as_task(step)); }

  void link(const Request& request, int sandbox_namespace) const {
    uint32_t index = 0;
    Address address = 0;
    on_loop([&] {
      const Link& made = gateway.begin_link(request);
      index = made.index;
      address = made.address;
    });
    const OnFailure undo([&] { on_loop([&] { gateway.unlink(request.id); }); });
    site.wire(index, address, sandbox_namespace);
  }

  Reply answer(int socket, const Request& request, const std::vector<Fd>& fds) const {
    Reply reply;
    if (request.action == Action::greet) {
      on_loop([&] {
        reply = gateway.greet(request, duplicate(socket), fds.empty() ? Fd() : duplicate(fds[0].get()));
      });
    } else if (request.action == Action::link && fds.size() == 1) {
      link(request, fds[0].get());
    } else if (request.action == Action::change) {
      on_loop([&] { gateway.change(request); });
    } else if (request.action == Action::report) {
      on_loop([&] { reply = gateway.report(request.id); });
    } else if (request.action == Action::unlink) {
      on_loop([&] { reply = gateway.unlink(request.id); });
    } else {
      throw Error(Code::unsupported,
                  "dsec-gateway is of an older release, and stays while any sandbox has a network");
    }
    return reply;
  }

  void take_call() const {
    const Fd socket(check(::accept4(kListenerFd, nullptr, nullptr, SOCK_CLOEXEC), "accept a call"));
    try {
      const Packet first = receive_packet(socket.get(), 1);
      const auto frame = wire::receive(socket.get());
      if (!frame) return;
      wire::send(socket.get(), wire::Type::done,
                 wire::encode(answer(socket.get(), wire::decode<Request>(frame->payload), first.fds)));
    } catch (const std::exception&) {
      wire::send(socket.get(), wire::Type::failure, wire::encode_failure(current_error()));
    }
  }

  [[noreturn]] void take_calls() const {
    for (;;) {
      try {
        take_call();
      } catch (const Error&) {  // The node has gone, or descriptors are short.
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
    }
  }
};

// Ends the process itself, since threads that wait for a name server still use all that is here.
async::Task<> serve_and_exit(Gateway& gateway) {
  co_await gateway.serve();
  ::_exit(EXIT_SUCCESS);
}

void run(const std::string& layer_mounts, Fd& status) {
  settle_as_helper(layer_mounts);
  const size_t descriptors = std::max<size_t>(raise_file_limit(), kOwnDescriptors + 256);
  Filter filter;
  const Site site(filter);
  async::Loop loop;
  Gateway gateway(loop, filter, site, (descriptors - kOwnDescriptors) / kDescriptorsPerFlow);
  set_nonblocking(kListenerFd, false);
  check(::listen(kListenerFd, SOMAXCONN), "listen for the node");
  const Reception reception{loop, site, gateway};
  for (int count = 0; count < kCallsAtOnce; ++count) std::thread([&] { reception.take_calls(); }).detach();
  wire::send(status.get(), wire::Type::done);
  status.reset();
  try {
    loop.run(serve_and_exit(gateway));
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, std::string("dsec-gateway: ") + error.what() + "\n");
  }
  ::_exit(EXIT_FAILURE);
}

}  // namespace
}  // namespace dsec::net

int main(int argc, char** argv) {
  using namespace dsec;
  ::signal(SIGPIPE, SIG_IGN);
  if (argc != 2 || argv[1][0] != '/') {
    write_all(STDERR_FILENO, "dsec-gateway is started by a node; use `dsec serve`\n");
    return EXIT_FAILURE;
  }
  Fd status(net::kStartFd);
  try {
    net::run(argv[1], status);
  } catch (const std::exception&) {
    wire::send(status.get(), wire::Type::failure, wire::encode_failure(current_error()));
  }
  return EXIT_FAILURE;
}
