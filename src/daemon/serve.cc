#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "api/api.h"
#include "api/hands.h"
#include "api/performer.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "builder/builds.h"
#include "daemon/commands.h"
#include "daemon/data_directory.h"
#include "daemon/enrolment.h"
#include "daemon/entrances.h"
#include "daemon/host_checks.h"
#include "daemon/process.h"
#include "daemon/reception.h"
#include "fncall/service.h"
#include "http/server.h"
#include "node/node.h"
#include "rollout/service.h"

namespace dsec::daemon {
namespace {

constexpr std::chrono::seconds kLongestStop(15);
constexpr double kProbePatience = 3;

void require_fit_host(const Config& config) {
  for (const Finding& finding : check_host(config.data_dir)) {
    if (!finding.is_met) throw Error(Code::missing_feature, finding.detail + "; " + finding.remedy);
  }
}

// While the node has its sandboxes, or their images would look idle too.
void release_idle_holds(image::Store& images, const store::Settings& settings) {
  try {
    // With the store away, the holds let the next node start those images, and waiting would help no one.
    store::probe(settings, kProbePatience);
    images.release_idle_holds();
  } catch (const Error& error) {
    spdlog::warn("the store keeps this node's holds: {}", error.what());
  }
}

// A node starts while its store is away, but a wrong key or bucket should not wait for the first sandbox.
async::Task<> report_on_store(node::Services& services, const store::Settings& settings) {
  try {
    co_await services.image_lookups.run([&] { store::probe(settings, kProbePatience); });
  } catch (const Error& error) {
    spdlog::warn("{}", error.what());
  }
}

struct Link {
  Link(member::Joined joined, Enrolment& enrolment, api::Parts& parts, const http::Limits& limits)
      : membership(std::move(joined), enrolment.access.etcd, enrolment.access.tls, parts),
        server(parts.services.loop, std::bind_front(&member::Membership::handle_linked, &membership),
               limits) {
    for (const Fd& socket : enrolment.link.sockets)
      server.take_remote_clients(socket.get(), &enrolment.access.tls);
  }

  member::Membership membership;
  http::Server server;
};

async::Task<> run_until_signal(api::Parts parts, int signals, Reception& reception, http::Server& server,
                               std::optional<Link>& link, const store::Settings& store) {
  node::Services& services = parts.services;
  co_await await_signal(services.loop, signals);
  ::sd_notify(0, "STOPPING=1");
  spdlog::info("stopping; sandboxes run on until the next start");
  if (!store.url.empty()) end_within(kLongestStop);
  parts.node.begin_stopping();
  reception.close();
  co_await parts.rollouts.stop();
  if (link) {
    link->server.hang_up();
    link->membership.begin_stopping();
    co_await link->membership.step_out();
    co_await link->server.close();
  }
  co_await server.close();
  parts.fncall.pools().close();
  co_await parts.fncall.pools().drain();
  if (!store.url.empty())
    co_await services.image_lookups.run([&] { release_idle_holds(services.images, store); });
  parts.node.detach();
  services.iam.stop();
}

}  // namespace

void serve(const Config& config, Role role) {
  if (const std::string& file = config.images.ca_file; !file.empty() && ::access(file.c_str(), R_OK) < 0) {
    throw BadConfig({Code::invalid_argument, system_error("read the ca_file " + file).what()});
  }
  require_fit_host(config);
  const uint64_t open_files = raise_file_limit();
  const Fd signals = catch_stop_signals();
  const bool is_first_start = !exists_at(AT_FDCWD, config.data_dir);
  // Before the sockets, which a second node must leave to the first.
  Fd lock = lock_data_directory(config.data_dir);
  const OnFailure remove_if_empty([&] {
    if (is_first_start) ::rmdir(config.data_dir.c_str());
  });
  const Entrances entrances(config);
  std::optional<Enrolment> enrolment;
  if (role == Role::in_cluster) enrolment.emplace(config);
  DataDirectory data(config, std::move(lock), enrolment.has_value());
  const std::optional<member::Joined> joined =
      enrolment ? enrolment->join(data, open_files, signals.get()) : std::nullopt;
  if (enrolment && !joined) return;

  telemetry::Telemetry telemetry(config.logging, "dsec_");
  async::Loop loop;
  node::GatewayKeeper gateway(
      loop, {config.data_dir, config.network, [&](pid_t pid) { data.backend->place_helper(pid); }});
  node::Gpus gpus(data.gpus, config.gpu.sharers);
  iam::Service iam(loop, data.iam_records);
  journal::Logs logs(loop, config.data_dir + "/logs", config.log);
  node::Services services{
      loop,           data.records, data.images, *data.backend, config.images, config.capacity,
      config.network, gateway,      gpus,        iam,           logs,          telemetry};
  node::Node node(services);
  builder::Builds builds(node, services, config.data_dir);
  fncall::Service fncall(services, config.fncall);
  rollout::Service rollouts(node, services, data.rollouts, config.data_dir, config.store);
  api::Parts parts{node, services, builds, fncall, rollouts};
  std::optional<Link> link;
  if (joined) link.emplace(*joined, *enrolment, parts, http_limits(config, open_files));
  api::Hands hands(parts);
  rollouts.start(hands);
  loop.spawn(api::rejoin_commands(parts));
  const auto handle = [&](http::Exchange& exchange) {
    const std::string& token = entrances.admin_token();
    return link ? link->membership.handle_own(token, exchange) : api::handle(parts, token, exchange);
  };
  Reception reception({loop, handle}, config);
  http::Server server(loop, std::bind_front(&Reception::handle, &reception), http_limits(config, open_files));
  reception.open(config.data_dir);
  for (const std::string& url : entrances.open_to(server)) {
    spdlog::info("dsec {} is serving {} on {}", DSEC_VERSION, config.data_dir, url);
  }
  if (joined)
    spdlog::info("it is the node {} of the {} pool, at {}", joined->self.id, joined->self.pool,
                 joined->self.place());
  for (const gpu::Device& device : data.gpus.devices) spdlog::info("it has the GPU {}", device.name);
  for (const std::string& problem : data.gpus.problems) spdlog::warn("GPUs: {}", problem);
  if (!config.store.url.empty()) {
    spdlog::info("its images are in the store {}", config.store.url);
    loop.spawn(report_on_store(services, config.store));
  }
  ::sd_notify(0, "READY=1");
  loop.run(run_until_signal(parts, signals.get(), reception, server, link, config.store));
}

}  // namespace dsec::daemon
