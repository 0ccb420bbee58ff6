#include "daemon/cluster_access.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "base/process.h"

namespace dsec::daemon {
namespace {

constexpr std::chrono::milliseconds kBetweenJoins(250);
constexpr int kJoinsPerWarning = 120;

async::TlsContext identity_in(const cluster::Settings& settings) try {
  for (const auto& [name, is_given] : {std::pair("etcd", !settings.etcd.empty()),
                                       {"ca_file", !settings.ca_file.empty()},
                                       {"certificate", !settings.certificate.empty()},
                                       {"key", !settings.key.empty()}}) {
    if (!is_given)
      throw Error(Code::invalid_argument, std::string("the config lacks ") + name + ", under [cluster]");
  }
  for (const std::string& file : {settings.etcd_ca_file, settings.etcd_certificate, settings.etcd_key}) {
    if (!file.empty() && ::access(file.c_str(), R_OK) < 0)
      throw Error(Code::invalid_argument, system_error("read " + file).what());
  }
  async::TlsContext tls(settings.certificate, settings.key);
  tls.require_peers_of(settings.ca_file);
  if (!settings.tls_groups.empty()) tls.use_groups(settings.tls_groups);
  return tls;
} catch (const Error& error) {
  throw BadConfig(error.within("can't join the cluster"));
}

}  // namespace

ClusterAccess::ClusterAccess(const cluster::Settings& settings)
    : tls(identity_in(settings)), etcd(settings) {}

bool ClusterAccess::keep_trying(const std::function<void()>& join, int stop_signals, bool may_go_without) {
  for (int count = 0;; ++count) {
    try {
      join();
      return true;
    } catch (const Error& error) {
      if (error.code() != Code::unavailable) throw BadConfig(error.within("can't join the cluster"));
      if (count % kJoinsPerWarning == 0)
        spdlog::warn("{}; {}", error.what(), may_go_without ? "starting without it" : "waiting for it");
    }
    if (may_go_without || wait_readable(stop_signals, kBetweenJoins)) return false;
  }
}

}  // namespace dsec::daemon
