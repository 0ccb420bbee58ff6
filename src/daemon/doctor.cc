#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <csignal>

#include "async/tls.h"
#include "base/error.h"
#include "base/files.h"
#include "daemon/commands.h"
#include "daemon/host_checks.h"
#include "daemon/kernel_limits.h"
#include "daemon/optional_features.h"
#include "daemon/trials.h"
#include "net/proxy.h"

namespace dsec::daemon {
namespace {

void print_table(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    const char* const verdict = finding.is_warning() ? "warning" : finding.is_met ? "ok" : "MISSING";
    fmt::print("{:8}{:17}{}\n", verdict, finding.name, finding.detail);
    if (!finding.remedy.empty()) fmt::print("{:25}fix: {}\n", "", finding.remedy);
  }
}

void print_json(const std::vector<Finding>& findings) {
  boost::json::array checks;
  for (const Finding& finding : findings) {
    checks.push_back({{"name", finding.name},
                      {"ok", finding.is_met},
                      {"warning", finding.is_warning()},
                      {"detail", finding.detail},
                      {"fix", finding.remedy},
                      {"sandboxes", finding.sandboxes ? boost::json::value(*finding.sandboxes) : nullptr}});
  }
  fmt::print("{}\n", boost::json::serialize(checks));
}

bool examine_and_print(const Config& config, uint64_t sandboxes, bool as_json, bool may_open_kvm) {
  std::vector<Finding> findings = check_host(config.data_dir);
  const std::vector<Finding> limits = weigh_kernel_limits(sandboxes);
  const auto all_met = [](const auto& some) { return std::ranges::all_of(some, &Finding::is_met); };
  if (all_met(findings) && all_met(limits)) {
    std::ranges::copy(run_trials(config, sandboxes), std::back_inserter(findings));
  }
  if (!config.tls_key.empty()) {
    findings.push_back(
        examine("tls", "correct certificate and key under [tls], or remove both to have a pair made", [&] {
          const async::TlsContext loaded(config.tls_certificate, config.tls_key);
          return "the certificate and its key were loaded";
        }));
  }
  if (!config.store.url.empty()) {
    findings.push_back(examine("store", "correct the settings under [store], or bring the store back", [&] {
      store::Settings settings = config.store;
      if (!exists_at(AT_FDCWD, settings.witness)) settings.witness.clear();  // Only a node may make it.
      store::probe(settings, 5);
      return settings.url + " can be read";
    }));
  }
  if (!config.images.ca_file.empty()) {
    findings.push_back(examine("registries' CA", "correct ca_file under [images]", [&] {
      read_file_at(AT_FDCWD, config.images.ca_file);
      return config.images.ca_file + " can be read";
    }));
  }
  if (const std::string proxy = net::proxy_url_of(config.network); !proxy.empty()) {
    findings.push_back(examine("proxy", "set proxy under [network]", [&] {
      net::require_usable_proxy(proxy);
      return "sandboxes with network rules go through one, which was not tried";
    }));
    findings.back().is_met = true;  // Other sandboxes don't need it.
  }
  findings.push_back(check_swap());
  findings.push_back(check_core_scheduling());
  findings.push_back(check_microvms(config.vm, may_open_kvm));
  findings.push_back(check_full_vms(config.vm));
  findings.push_back(check_gpus(config.gpu));
  std::ranges::copy(limits, std::back_inserter(findings));
  as_json ? print_json(findings) : print_table(findings);
  return all_met(findings);
}

}  // namespace

// The work is done by a child in a session of its own, which cleans up whatever befalls this process.
// Ctrl-C and its kin wait for that.
bool doctor(const Config& config, uint64_t sandboxes, bool as_json, bool may_open_kvm) {
  sigset_t held;
  sigset_t before;
  ::sigemptyset(&held);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) ::sigaddset(&held, signal);
  ::sigprocmask(SIG_BLOCK, &held, &before);
  const pid_t child = check(::fork(), "start a process");
  if (child == 0) {
    ::setsid();
    return examine_and_print(config, sandboxes, as_json, may_open_kvm);
  }
  int status = 0;
  check(::waitpid(child, &status, 0), "wait for the trials");
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
  if (WIFSIGNALED(status))
    throw Error(Code::internal, fmt::format("signal {} ended the trials", WTERMSIG(status)));
  return status == 0;
}

}  // namespace dsec::daemon
