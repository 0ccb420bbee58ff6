#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mount.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/commands.h"
#include "daemon/data_directory.h"
#include "daemon/host_checks.h"

namespace dsec::daemon {
namespace {

void start_and_remove_sandbox(const Config& config) {
  const DataDirectory data(config);
  const std::string id = "doctor";
  data.backend->start(id, {}, {.memory_bytes = 64 * kMiB, .cpu_cores = 1, .processes = 16});
  data.backend->remove(id);
}

// In a data directory of its own, on the real one's file system, so a running node doesn't notice.
Finding try_sandbox(Config config) {
  std::filesystem::path parent = config.data_dir;
  while (!exists_at(AT_FDCWD, parent)) parent = parent.parent_path();
  config.data_dir = parent / (".dsec-doctor-" + random_hex(4));
  Finding finding{"sandbox", true, "one started and stopped, with all isolation and limits"};
  try {
    start_and_remove_sandbox(config);
  } catch (const std::exception& error) {
    finding = {"sandbox", false, error.what(), "see the kernel's log (dmesg) for its reason"};
  }
  ::umount2((config.data_dir + "/mounts").c_str(), MNT_DETACH);
  if (exists_at(AT_FDCWD, config.data_dir)) remove_tree_at(AT_FDCWD, config.data_dir);
  return finding;
}

void print_table(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    fmt::print("{:8}{:17}{}\n", finding.is_met ? "ok" : "MISSING", finding.name, finding.detail);
    if (!finding.is_met) fmt::print("{:25}fix: {}\n", "", finding.remedy);
  }
}

void print_json(const std::vector<Finding>& findings) {
  boost::json::array checks;
  for (const Finding& finding : findings) {
    checks.push_back({{"name", finding.name},
                      {"ok", finding.is_met},
                      {"detail", finding.detail},
                      {"fix", finding.remedy}});
  }
  fmt::print("{}\n", boost::json::serialize(checks));
}

}  // namespace

bool doctor(const Config& config, bool as_json) {
  std::vector<Finding> findings = check_host(config.data_dir);
  if (std::ranges::all_of(findings, &Finding::is_met)) findings.push_back(try_sandbox(config));
  as_json ? print_json(findings) : print_table(findings);
  return std::ranges::all_of(findings, &Finding::is_met);
}

}  // namespace dsec::daemon
