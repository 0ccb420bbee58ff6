#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>
#include <list>

#include "api/api.h"
#include "base/process.h"
#include "daemon/commands.h"
#include "daemon/data_directory.h"
#include "daemon/host_checks.h"
#include "daemon/unix_listener.h"
#include "http/server.h"
#include "node/node.h"

namespace dsec::daemon {
namespace {

void require_fit_host(const Config& config) {
  for (const Finding& finding : check_host(config.data_dir)) {
    if (!finding.is_met) throw Error(Code::missing_feature, finding.detail + "; " + finding.remedy);
  }
}

void raise_file_limit() {
  rlimit files{};
  check(::getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  files.rlim_cur = files.rlim_max;
  check(::setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
}

// Before any thread starts, so that they all inherit the mask.
Fd catch_stop_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT}) ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Fd(check(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "catch signals"));
}

async::Task<> run_until_signal(async::Loop& loop, int signals, http::Server& server, node::Node& node) {
  async::Watch watch(loop, signals);
  while (!wait_readable(signals, {})) co_await watch.wait(async::Ready::to_read);
  spdlog::info("stopping; sandboxes run on until the next start");
  node.begin_stopping();
  co_await server.close();
  node.detach();
}

}  // namespace

void serve(const Config& config) {
  require_fit_host(config);
  raise_file_limit();
  const Fd signals = catch_stop_signals();
  std::list<UnixListener> listeners(config.listen.begin(), config.listen.end());
  DataDirectory data(config);

  async::Loop loop;
  node::Services services{loop, data.records, data.images, *data.backend};
  node::Node node(services);
  http::Server server(loop, [&](http::Exchange& exchange) { return api::handle(node, services, exchange); });
  for (const UnixListener& listener : listeners) {
    server.take_clients(listener.socket());
    spdlog::info("dsec {} is serving {} on unix://{}", DSEC_VERSION, config.data_dir, listener.path());
  }
  loop.run(run_until_signal(loop, signals.get(), server, node));
}

}  // namespace dsec::daemon
