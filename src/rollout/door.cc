#include "rollout/door.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <boost/json/parse.hpp>

#include "base/sockets.h"
#include "codec/json.h"

namespace dsec::rollout {
namespace {

using async::Task;

constexpr size_t kMostWorkersConnections = 256;
constexpr std::chrono::days kWorkersPatience(365);  // It may be paused in the middle of a request.

Fd listen_in(const std::string& data_dir) {
  const Fd directory = open_at(AT_FDCWD, data_dir, O_PATH | O_DIRECTORY);
  ::unlinkat(directory.get(), net::kRolloutSocket, 0);
  Fd socket = bind_unix(path_of_fd(directory.get()) + "/" + net::kRolloutSocket);
  check(::fchmodat(directory.get(), net::kRolloutSocket, 0600, 0), "close the rollouts' socket to others");
  check(::listen(socket.get(), SOMAXCONN), "listen for rollouts");
  return socket;
}

}  // namespace

Door::Door(Workshop& shop, const std::string& data_dir, FindJob find_job)
    : shop_(shop),
      find_job_(std::move(find_job)),
      socket_(listen_in(data_dir)),
      watch_(shop.services.loop, socket_.get()) {}

Task<> Door::take_visitors() {
  while (!shop_.is_stopping.is_set()) {
    Fd socket(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket) {
      try {
        connections_.emplace_back(shop_.services.loop, std::move(socket));
        shop_.services.loop.spawn(serve(std::prev(connections_.end())));
      } catch (const std::exception& error) {
        spdlog::warn("dropped a rollout's connection: {}", error.what());
      }
    } else if (errno == EAGAIN) {
      co_await watch_.wait(async::Ready::to_read);
    } else {
      co_await async::sleep_for(std::chrono::milliseconds(20));
    }
  }
  ::shutdown(socket_.get(), SHUT_RDWR);
}

Task<> Door::close() {
  watch_.wake(async::Ready::to_read);
  for (http::Connection& connection : connections_) {
    connection.hangup.request();
    connection.stream.shut_down();
  }
  while (!connections_.empty()) co_await visitor_has_left_.wait();
}

Door::Visitor Door::identify(const std::string& sandbox) const {
  const auto found = shop_.node.find_live(sandbox);
  if (!found) return {};
  const node::Record& record = found->record();
  const std::shared_ptr<Job> job = find_job_({record.owner.project, record.spec.job.value_or("")});
  return {job, job ? job->find_attempt(record.rollout) : nullptr, record.rollout, record.is_worker};
}

Task<> Door::serve(std::list<http::Connection>::iterator connection) {
  try {
    const std::optional<net::RelayMessage> first = co_await net::receive_message(connection->stream);
    if (first && first->kind == net::RelayMessage::Kind::worker)
      co_await serve_worker(*connection, first->bytes);
    if (first && first->kind == net::RelayMessage::Kind::request)
      co_await serve_model_call(connection->stream, first->bytes);
  } catch (const std::exception& error) {
    spdlog::warn("a model call must be asked again: {}", error.what());
  }
  connections_.erase(connection);
  pulse(visitor_has_left_);
}

Task<> Door::serve_model_call(async::Stream& gateway, const std::string& request) {
  const boost::json::object object = boost::json::parse(request).as_object();
  std::optional<net::RelayMessage> body = co_await net::receive_message(gateway);
  if (!body || shop_.is_stopping.is_set()) co_return;
  const Visitor visitor = identify(codec::field_or<std::string>(object, "sandbox", {}));
  const std::shared_ptr<Conversation> conversation =
      visitor.rollout ? visitor.rollout->conversation() : nullptr;
  if (!conversation || conversation->has_ended()) {
    const Error error(Code::sandbox_stopped, "this rollout has ended");
    co_return co_await refuse_model_call(gateway, error);
  }
  Task<> serving = conversation->serve(gateway, object, std::move(body->bytes), visitor.is_worker);
  co_await std::move(serving);
}

// While the job is paused, or its call would resume a sandbox.
Task<> Door::pass_to_api(const Visitor& worker, http::Exchange& exchange) {
  co_await worker.job->wait_while_paused(exchange.hangup());
  if (shop_.is_stopping.is_set() || !worker.rollout->is_attempt(worker.attempt)) co_return;
  const Record& record = worker.rollout->record();
  const iam::Confinement confinement{record.job.project, record.job.job, worker.attempt};
  co_await shop_.hands->serve_worker(record.token, confinement, exchange);
}

Task<> Door::serve_worker(http::Connection& connection, const std::string& sandbox) {
  const Visitor worker = identify(sandbox);
  if (!worker.rollout || !worker.is_worker || workers_connections_[sandbox] >= kMostWorkersConnections)
    co_return;
  ++workers_connections_[sandbox];
  connection.is_remote = true;
  http::Service service{[&](http::Exchange& exchange) { return pass_to_api(worker, exchange); },
                        {kWorkersPatience, kWorkersPatience, kWorkersPatience}};
  co_await http::serve_connection(connection, service);
  if (--workers_connections_[sandbox] == 0) workers_connections_.erase(sandbox);
}

}  // namespace dsec::rollout
