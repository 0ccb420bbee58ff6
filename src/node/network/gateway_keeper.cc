#include "node/network/gateway_keeper.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "base/process.h"

namespace dsec::node {

using async::Task;

std::set<std::string> GatewayKeeper::take_over(const std::vector<std::string>& ids,
                                               std::function<void()> on_loss) {
  on_loss_ = std::move(on_loss);
  try {
    begin(client_.join(ids));
  } catch (const Error& error) {
    spdlog::error("can't take dsec-gateway over: {}", error.what());
  }
  return session_ ? std::set(session_->ids.begin(), session_->ids.end()) : std::set<std::string>();
}

void GatewayKeeper::begin(net::Client::Session session) {
  if (!session.lifeline) return;
  session_ = std::make_shared<net::Client::Session>(std::move(session));
  ++generation_;
  loop_.spawn(watch(session_));
}

Task<> GatewayKeeper::watch(std::shared_ptr<net::Client::Session> session) {
  async::Watch lifeline(loop_, session->lifeline.get());
  while (!wait_readable(session->lifeline.get(), {})) co_await lifeline.wait(async::Ready::to_read);
  if (!on_loss_) co_return;
  spdlog::warn("dsec-gateway has died, and sandboxes' connections with it");
  on_loss_();
}

uint64_t GatewayKeeper::generation() const {
  return session_ && !wait_readable(session_->lifeline.get(), {}) ? generation_ : 0;
}

Task<uint64_t> GatewayKeeper::ensure() {
  const auto turn = co_await starting_.enter();
  if (generation() != 0) co_return generation_;
  net::Client::Session session;
  co_await others_.run([&] { session = client_.start(); });
  begin(std::move(session));
  if (!on_loss_) let_go(false);  // The node began to stop meanwhile.
  co_return generation_;
}

Task<net::Reply> GatewayKeeper::ask(const net::Request& request, int descriptor) {
  net::Reply reply;
  async::Pool& threads = request.action == net::Request::Action::link ? links_ : others_;
  co_await threads.run([&] { reply = client_.ask(request, descriptor); });
  co_return reply;
}

void GatewayKeeper::let_go(bool expects_end) {
  on_loss_ = nullptr;
  if (!session_) return;
  ::shutdown(session_->lifeline.get(), SHUT_RDWR);
  if (expects_end && session_->process) wait_readable(session_->process.get(), std::chrono::seconds(5));
}

}  // namespace dsec::node
