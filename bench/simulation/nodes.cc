#include <fmt/format.h>
#include <netinet/in.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <random>

#include "base/text.h"
#include "cluster/joining.h"
#include "cluster/key_homes.h"
#include "cluster/placement.h"
#include "codec/json.h"
#include "http/server.h"
#include "simulation.h"

namespace dsec::simulation {
namespace {

using async::Task;
using namespace std::chrono_literals;

constexpr int64_t kCapacity = 3200;  // As the paper has shown on one node.
constexpr size_t kStartsAtOnce = 32;
constexpr double kStartSeconds = 0.02;
constexpr size_t kOneSlowNodeIn = 10;
constexpr double kSlowdown = 4;
constexpr size_t kInfoBytes = 900;  // Of a real answer.
constexpr size_t kMostBodyBytes = 1 << 20;
constexpr double kLeaseSeconds = 3600;

class SimulatedNode {
 public:
  SimulatedNode(async::Loop& loop, const async::TlsContext& tls, size_t number)
      : socket_(check(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket")),
        server_(loop, std::bind_front(&SimulatedNode::handle, this), {30s, 120s, 60s, 1024}),
        start_seconds_(kStartSeconds * (number % kOneSlowNodeIn == 0 ? kSlowdown : 1)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    check(::bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
    check(::listen(socket_.get(), SOMAXCONN), "listen");
    check(::getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size), "name a socket");
    server_.take_remote_clients(socket_.get(), &tls);
    member = {.id = random_hex(4),
              .address = "127.0.0.1",
              .port = ntohs(address.sin_port),
              .version = "simulated",
              .labels = {{"simulated", "yes"}},
              .backends = {"container"},
              .cores = 96,
              .memory_mb = 1 << 20,
              .capacity = kCapacity};
  }

  cluster::Member member;

 private:
  Task<> handle(http::Exchange& exchange) {
    exchange.vouch_for_client();
    const cluster::Errand errand = cluster::decode_errand(exchange.request().errand);
    const std::string text = co_await exchange.read_json(nullptr, kMostBodyBytes);
    const boost::json::object message = boost::json::parse(text).as_object();
    const std::string& name = exchange.request().path.back();
    if (name == "sandboxes") co_return co_await create(exchange, errand, message);
    const std::string answer = boost::json::serialize(name == "bind" ? bind(message) : report(message));
    co_await exchange.respond(200, "application/json", answer);
  }

  boost::json::object bind(const boost::json::object& message) {
    const cluster::BindRequest request = cluster::decode_bind_request(message);
    if (!request.hold.empty()) bindings_.erase(request.digest);
    const auto [place, is_new] = bindings_.emplace(request.digest, request.proposed);
    return encode(cluster::Binding{place->second, is_new, member.id});
  }

  boost::json::object report(const boost::json::object& message) const {
    cluster::Report report{.sandboxes = sandboxes_,
                           .starting = std::ssize(tickets_),
                           .memory = 0.9 * static_cast<double>(sandboxes_) / kCapacity,
                           .start_seconds = start_seconds_,
                           .tickets = {tickets_.begin(), tickets_.end()},
                           .images_number = images_.size()};
    const uint64_t seen = std::min<uint64_t>(cluster::decode_poll(message).images_after, images_.size());
    report.images.assign(images_.begin() + static_cast<ptrdiff_t>(seen), images_.end());
    for (const auto& [job, count] : jobs_)
      report.accounts.push_back({{.job = job}, {count, 1000 * count, 4096 * count}});
    return encode(report);
  }

  Task<> create(http::Exchange& exchange, const cluster::Errand& errand, const boost::json::object& request) {
    if (errand.terms == cluster::Errand::Terms::offer && sandboxes_ >= kCapacity) {
      const Error error = cluster::refusal(exchange, cluster::kIsFull, "it is full");
      const std::string text = boost::json::serialize(codec::object_of(error));
      co_return co_await exchange.respond(503, "application/json", text);
    }
    ++sandboxes_;
    ++jobs_[codec::field_or<std::string>(request, "job", {})];
    const uint64_t mark =
        cluster::marks_of_images(codec::field_or<std::string>(request, "container_image", {}), {})[0];
    const bool was_warm = !known_images_.insert(mark).second;
    if (!was_warm) images_.push_back(mark);
    tickets_.insert(errand.ticket);
    const async::Turnstile::Place place = co_await starts_.enter();
    co_await async::sleep_for(async::from_seconds(start_seconds_));
    tickets_.erase(errand.ticket);
    const std::string info = fmt::format(R"({{"id":"{}","was_warm":{},"padding":"{:{}}"}})",
                                         cluster::id_of(member.id, errand.digest), was_warm, "", kInfoBytes);
    co_await exchange.respond(201, "application/json", info);
  }

  Fd socket_;
  http::Server server_;
  double start_seconds_;
  async::Turnstile starts_{kStartsAtOnce};
  int64_t sandboxes_ = 0;
  std::map<std::string, int64_t> jobs_;
  std::set<uint64_t> tickets_;
  std::set<uint64_t> known_images_;
  std::vector<uint64_t> images_;
  std::unordered_map<std::string, std::string> bindings_;
};

}  // namespace

void run_nodes(const cluster::Settings& settings, size_t count) {
  async::TlsContext tls(settings.certificate, settings.key);
  tls.require_peers_of(settings.ca_file);
  cluster::Etcd etcd(settings);
  cluster::found_or_check_cluster(etcd, random_hex(16), {});
  const int64_t lease = etcd.grant_lease(kLeaseSeconds);
  async::Loop loop;
  std::list<SimulatedNode> nodes;
  for (size_t number = 0; number < count; ++number) {
    const cluster::Member& member = nodes.emplace_back(loop, tls, number).member;
    etcd.commit({.writes = {{cluster::kNodeKeys + member.id, encode(member)},
                            {cluster::kAliveKeys + member.id, "", lease}}});
  }
  loop.run(async::sleep_for(async::kForever));
}

}  // namespace dsec::simulation
