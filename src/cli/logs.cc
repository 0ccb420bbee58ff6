#include "cli/answers.h"
#include "cli/jobs.h"

namespace dsec::cli {
namespace {

// JSON lets some characters stand that steer a terminal. Their escapes are JSON's too.
int print_json_lines(const Client& client, const std::string& target) {
  Exchange exchange = client.open(
      {.method = "GET", .target = target, .headers = {{"Accept", "application/vnd.dsec.stream"}}});
  FrameReader frames(exchange);
  std::string line;
  while (const auto frame = frames.next()) {
    std::string whole_lines;
    std::string_view rest = frame->data;
    for (size_t end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
      whole_lines += printable(line.append(rest.substr(0, end))) + '\n';
      line.clear();
      rest.remove_prefix(end + 1);
    }
    line += rest;
    print(whole_lines);
  }
  if (!line.empty()) throw Error(Code::unavailable, "the node's stream ended within a line");
  return 0;
}

}  // namespace

int print_log(const Client& client, const std::string& id) {
  return print_json_lines(client, sandbox_target(id) + "/log");
}

int print_trajectory(const Client& client, const JobOptions& options) {
  if (options.name.empty()) throw Error(Code::invalid_argument, "the rollout's name is empty");
  return print_json_lines(client,
                          job_target(options.job) + "/rollouts/" + escape(options.name) + "/trajectory");
}

}  // namespace dsec::cli
