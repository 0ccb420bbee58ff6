#include "daemon/trial_node.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/algorithm/string/trim.hpp>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "daemon/commands.h"
#include "daemon/data_directory.h"

namespace dsec::daemon {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 60s;

template <typename Child, typename Body>
Child start(const Body& body) {
  Child child{.output = Fd(check(::memfd_create("output", MFD_CLOEXEC), "make a file"))};
  child.pid = check(::fork(), "start a process");
  if (child.pid > 0) {
    child.pidfd = try_open_pidfd(child.pid);
    return child;
  }
  try {
    check(::dup2(open_at(AT_FDCWD, "/dev/null", O_RDONLY).get(), STDIN_FILENO), "redirect input");
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
      check(::dup2(child.output.get(), fd), "redirect output");
    body();
    ::_exit(EXIT_SUCCESS);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    ::_exit(EXIT_FAILURE);
  }
}

}  // namespace

TrialNode::TrialNode(Config config)
    : config_(std::move(config)),
      directory_(open_at(AT_FDCWD, config_.data_dir, O_PATH | O_DIRECTORY)),
      // Short whatever the data directory is called, as a socket's path must be.
      endpoint_(fmt::format("unix:///proc/{}/fd/{}/socket", ::getpid(), directory_.get())) {
  config_.listen = {endpoint_};
  config_.images.default_registry.clear();
  node_ = start<Child>([&] { serve(config_, Role::alone); });
  for (auto waited = 0ms; waited < kPatience && !wait_readable(node_.pidfd.get(), 10ms); waited += 10ms) {
    if (exists_at(directory_.get(), "socket") && call({"ls"}).exit_code == 0) return;
  }
  kill_process(node_.pidfd.get());
  throw Error(Code::missing_feature, finish(node_).last_line);
}

TrialNode::~TrialNode() {
  try {
    ::kill(node_.pid, SIGTERM);
    if (finish(node_).exit_code == 0 && std::filesystem::is_empty(config_.data_dir + "/sandboxes")) return;
    // Sandboxes outlive a node, and so do its cgroups if it was killed.
    const DataDirectory data(config_);
    for (const std::string& id : data.backend->ids()) data.backend->remove(id);
  } catch (const std::exception& error) {
    spdlog::error("can't remove the trial's sandboxes: {}", error.what());
  }
}

TrialNode::Outcome TrialNode::call(std::vector<std::string> words) const {
  words.insert(words.begin(), sibling_program("dsec"));
  const std::vector<std::string> environment{"DSEC_ENDPOINT=" + endpoint_};
  return finish(start<Child>([&] {
    check(::execve(words[0].c_str(), pointers_to(words).data(), pointers_to(environment).data()),
          "run " + words[0]);
  }));
}

std::filesystem::path TrialNode::pids_cgroup() const {
  const std::string link = exists_at(directory_.get(), "cgroups/unified") ? "unified" : "pids";
  return std::filesystem::read_symlink(config_.data_dir + "/cgroups/" + link);
}

TrialNode::Outcome TrialNode::finish(const Child& child) {
  const bool in_time = wait_readable(child.pidfd.get(), kPatience);
  kill_process(child.pidfd.get());
  int status = 0;
  check(::waitpid(child.pid, &status, 0), "wait for a process");
  const std::string output = boost::trim_copy(read_file_at(AT_FDCWD, path_of_fd(child.output.get())));
  return {WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE,
          in_time ? output.substr(output.rfind('\n') + 1) : "no answer in 60 seconds"};
}

}  // namespace dsec::daemon
