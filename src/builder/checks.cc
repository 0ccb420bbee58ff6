#include "builder/checks.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <csignal>

#include "base/files.h"
#include "base/process.h"
#include "base/spawn_helper.h"
#include "base/text.h"
#include "node/layer_blame.h"
#include "node/setting.h"
#include "tree/patterns.h"

namespace dsec::builder {
namespace {

namespace json = boost::json;
using namespace std::chrono_literals;

constexpr size_t kMostProjects = 64;
constexpr auto kLongestCheck = 30min;

// See check/main.cc.
std::string request_for(const CheckSpec& spec, const image::Stack& stack) {
  const node::Setting setting = node::setting_of(stack.images[0].defaults);
  json::array variables;
  for (const auto& [name, value] : setting.env) {
    if (!value.empty()) variables.emplace_back(name);
  }
  size_t layers = 0;
  for (const image::Image& image : stack.images) layers += image.layers.size();
  return json::serialize(json::object{{"projects", json::value_from(spec.projects)},
                                      {"ignore", json::value_from(spec.ignore)},
                                      {"workdir", setting.workdir},
                                      {"variables", variables},
                                      {"layers", layers}});
}

// Returns how it ended, as waitpid() has it.
int await_end(pid_t pid, const std::function<bool()>& is_wanted) {
  const Fd process = try_open_pidfd(pid);
  const auto deadline = async::Clock::now() + kLongestCheck;
  while (process && !wait_readable(process.get(), 100ms) && is_wanted() && async::Clock::now() < deadline) {
  }
  ::kill(pid, SIGKILL);  // Our child, so the number is ours until we reap it.
  int status = 0;
  check(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)), "wait for dsec-check");
  return status;
}

std::string run_checker(node::Services& services, const CheckSpec& spec, const image::Stack& stack,
                        const std::function<bool()>& is_wanted) {
  const backend::MountedTree tree = services.backend.mount_tree(stack);
  const Fd message(check(::memfd_create("check", MFD_CLOEXEC), "make a file in memory"));
  write_all(message.get(), request_for(spec, stack));
  const int status = await_end(spawn_helper({sibling_program("dsec-check")}, {},
                                            {tree.root.get(), tree.user_namespace.get(), message.get()}),
                               is_wanted);
  if (!is_wanted()) throw async::client_hung_up();
  node::LayerBlame(tree.reliance, false).check_since({});  // Or an absent store would look like a finding.
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
    throw Error(Code::limit_exceeded, "the check took over 30 minutes, or more memory than the node had");
  if (status != 0) throw Error(Code::internal, "dsec-check failed; see the node's log");
  const json::value answer = json::parse(read_file_at(AT_FDCWD, path_of_fd(message.get())));
  if (const json::value* const error = answer.as_object().if_contains("error")) {
    throw Error(code_named(std::string(answer.at("code").as_string())).value_or(Code::internal),
                std::string(error->as_string()));
  }
  return json::serialize(answer);
}

}  // namespace

async::Task<std::string> check_images(node::Services& services, const CheckSpec& spec,
                                      async::Cancellation& cancellation) {
  if (spec.projects.size() > kMostProjects)
    throw Error(Code::limit_exceeded, "projects holds at most 64 paths");
  for (const std::string& path : spec.projects) {
    if (!path.starts_with('/'))
      throw Error(Code::invalid_argument, "a project's path must be absolute, not " + quote(path));
  }
  tree::Patterns::of_absolute("ignore", spec.ignore);
  std::atomic<bool> is_wanted = true;
  const async::Cancellation::Hook hook(cancellation, [&] { is_wanted = false; });
  std::string answer;
  co_await services.exports.run([&] {
    answer =
        run_checker(services, spec, *services.images.stack(spec.images), [&] { return is_wanted.load(); });
  });
  co_return answer;
}

}  // namespace dsec::builder
