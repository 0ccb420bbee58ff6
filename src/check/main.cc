// dsec-check: reads an image that nobody trusts, git's formats included, so it is a process with no rights.
//
// Its descriptors are the image's root, the user namespace that fits that, and a file with a JSON request,
// which it replaces with the answer.

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_to.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <csignal>
#include <filesystem>

#include "base/accounts.h"
#include "base/error.h"
#include "base/files.h"
#include "base/spawn_helper.h"
#include "base/text.h"
#include "base/units.h"
#include "check/copies.h"
#include "check/git.h"

namespace dsec::checking {
namespace {

namespace json = boost::json;
using Texts = std::vector<std::string>;

enum Descriptor { kRoot = kFirstHelperFd, kUserNamespace, kMessage };

constexpr size_t kMostFindings = 1000;
constexpr uint64_t kManyLayers = 64;

void confine() {
  write_control_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  const rlimit memory{4 * kGiB, 4 * kGiB};
  check(::setrlimit(RLIMIT_DATA, &memory), "limit memory");
#endif
  check(::unshare(CLONE_NEWNET | CLONE_NEWIPC), "leave the host's network");
  check(::fchdir(kRoot), "enter the image");
  check(::chroot("."), "enter the image");
  check(::setgroups(0, nullptr), "drop groups");
  check(::setns(kUserNamespace, CLONE_NEWUSER), "enter a user namespace");
  ::close(kUserNamespace);
  // An id that no command is likely to have, with the right to read all that a sandbox's root can.
  constexpr uid_t kId = kSandboxIds - 2;
  check(::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), "keep a capability");
  check(::setresgid(kId, kId, kId), "set the group");
  check(::setresuid(kId, kId, kId), "set the user");
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{{{1U << CAP_DAC_READ_SEARCH, 1U << CAP_DAC_READ_SEARCH, 0}}};
  check(::syscall(SYS_capset, &header, sets.data()), "drop capabilities");
  check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbid new privileges");
  check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "end with the node");
}

json::string as_text(std::string_view bytes) {
  return json::string(boost::nowide::utf::convert_string<char>(bytes.data(), bytes.data() + bytes.size()));
}

Texts projects_in(const json::value& request, const Survey& found) {
  auto projects = json::value_to<Texts>(request.at("projects"));
  for (std::string& project : projects) {
    std::error_code missing;
    if (!std::filesystem::is_directory(project, missing))
      throw Error(Code::invalid_argument, "the image has no directory " + quote(project));
    project = std::filesystem::canonical(project);
  }
  if (!projects.empty()) return projects;
  projects = found.repositories;
  std::error_code missing;
  const std::string workdir =
      std::filesystem::canonical(json::value_to<std::string>(request.at("workdir")), missing);
  if (workdir.size() > 1 && std::ranges::count(projects, workdir) == 0) projects.push_back(workdir);
  return projects;
}

json::object examine(const json::value& request) {
  Findings findings;
  const Survey found = survey(tree::Patterns(json::value_to<Texts>(request.at("ignore"))), findings);
  check_variables(json::value_to<Texts>(request.at("variables")), findings);
  if (const auto layers = request.at("layers").to_number<uint64_t>(); layers > kManyLayers) {
    findings.push_back(
        {"many_layers", Severity::warning, "/",
         fmt::format("it has {} layers, which a node must fetch and merge before its first sandbox",
                     layers)});
  }
  json::array projects;
  for (const std::string& project : projects_in(request, found)) {
    check_git(project, findings);
    find_later_clones(project, found.repositories, findings);
    find_copies(project, found, findings);
    projects.push_back(as_text(project));
  }

  std::ranges::stable_sort(findings, std::greater(), &Finding::severity);
  json::array listed;
  for (const Finding& finding : std::span(findings).first(std::min(findings.size(), kMostFindings))) {
    listed.push_back({{"kind", finding.kind},
                      {"severity", finding.severity == Severity::error ? "error" : "warning"},
                      {"path", as_text(finding.path)},
                      {"message", as_text(finding.message)}});
  }
  return {{"passed", findings.empty() || findings[0].severity != Severity::error},
          {"findings", listed},
          {"unlisted", findings.size() - listed.size()},
          {"projects", projects},
          {"entries", found.entries},
          {"size_bytes", found.bytes}};
}

void answer() {
  json::object reply;
  try {
    const json::value request = json::parse(read_file_at(AT_FDCWD, path_of_fd(kMessage)));
    start_git();
    confine();
    reply = examine(request);
  } catch (const std::exception&) {
    const Error error = current_error();
    reply = {{"code", name_of(error.code())}, {"error", as_text(error.what())}};
  }
  check(::ftruncate(kMessage, 0), "answer");
  check(::lseek(kMessage, 0, SEEK_SET), "answer");
  write_all(kMessage, json::serialize(reply));
}

}  // namespace
}  // namespace dsec::checking

int main() {
  dsec::checking::answer();
  ::_exit(0);  // What runs at an exit would look for the host's files.
}
