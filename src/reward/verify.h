#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "async/io.h"
#include "node/node.h"

// Grading of a sandbox's work in another, which that one never touched. See docs/rewards.md.
namespace dsec::reward {

struct VerifySpec {
  node::CommandSpec command{.timeout = 3600};
  std::optional<node::WantedImages> tests;
  std::optional<std::vector<std::string>> keep;  // Without it, the working directory.
  net::Rules network_rules;
  std::vector<std::string> steering;
  bool drop_steering = false;
  std::vector<std::string> fetch;
  bool is_by_worker = false;
  int64_t max_files = 200'000;
  int64_t max_size = int64_t{4} << 30;
};

// A change under `keep` that could decide the tests' result without solving the task.
struct Steering {
  std::string path;
  std::string change;
  std::string reason;
  bool is_dropped = false;
};

// What was found in the changes.
struct Review {
  uint64_t files = 0;  // That the grader has otherwise than the images do.
  std::vector<Steering> steering;
  uint64_t unlisted = 0;
  std::vector<std::string> missing;

  bool images_have_workdir = false;
  bool keeps_cwd = false;  // These two are of the command.
  bool keeps_program = false;
};

struct Verdict {
  wire::Exit exit;
  Review review;
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> unfetched;  // With the reasons.
};

void validate(const VerifySpec& spec);
void require_workdir(const node::Record& record);  // For a grading without `keep`.

async::Task<Verdict> verify(node::Node& node, node::Services& services, const std::string& id,
                            const VerifySpec& spec, async::Output& output, async::Output& error_output,
                            async::Cancellation& cancellation);

}  // namespace dsec::reward
