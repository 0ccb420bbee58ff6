#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

#include "base/text.h"
#include "base/units.h"
#include "cli/answers.h"
#include "cli/input_file.h"
#include "cli/jobs.h"
#include "cli/reconnect.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr size_t kLargestSubmission = 8 * kMiB;
constexpr std::string_view kSubmissionHead = R"({"rollouts":[)";
constexpr std::string_view kSubmissionTail = "]}";
constexpr size_t kRoomForRollouts = kLargestSubmission - kSubmissionHead.size() - kSubmissionTail.size();
constexpr size_t kLongestRolloutName = 256;
constexpr size_t kMostRolloutBytes = 1024 * kMiB;  // All that a node holds.
constexpr size_t kMostBlamedLines = 8;

struct Submitted {
  size_t line = 0;
  std::string name;
  std::string text;
};

// All are read first, so that a file that is cut off or malformed starts nothing.
std::vector<Submitted> read_rollouts(InputFile& file) {
  std::vector<Submitted> rollouts;
  size_t bytes = 0;
  while (std::optional<InputFile::JsonLine> line = file.read_json_line(kLargestSubmission)) {
    const auto refuse = [&](Code code, const char* why) {
      return Error(code, why).within(file.place(line->number));
    };
    const json::string* const name = line->object["name"].if_string();
    if (name == nullptr || name->empty() || name->size() > kLongestRolloutName)
      throw refuse(Code::invalid_argument, "a rollout needs a name, which is a string of 1 to 256 bytes");
    if (name->find('\0') != json::string::npos)
      throw refuse(Code::invalid_argument, "a rollout's name holds a NUL byte");
    if (line->text.size() > kRoomForRollouts)
      throw refuse(Code::limit_exceeded, "the rollout doesn't fit in a request of 8 MiB");
    bytes += line->text.size();
    if (bytes > kMostRolloutBytes) throw refuse(Code::limit_exceeded, "the rollouts are larger than 1 GiB");
    rollouts.push_back({line->number, std::string(*name), std::move(line->text)});
  }
  if (rollouts.empty()) throw Error(Code::invalid_argument, file.name() + " holds no rollouts");
  return rollouts;
}

std::span<const Submitted> first_batch(std::span<const Submitted> rollouts) {
  size_t count = 1;
  for (size_t bytes = rollouts[0].text.size(); count < std::min(rollouts.size(), kMostRolloutsPerCall);
       ++count) {
    bytes += 1 + rollouts[count].text.size();
    if (bytes > kRoomForRollouts) break;
  }
  return rollouts.first(count);
}

json::value submit_batch(const Client& client, const std::string& target, std::span<const Submitted> batch) {
  Request request{.method = "POST", .target = target, .headers = {{"Content-Type", "application/json"}}};
  for (const Submitted& rollout : batch)
    request.body.append(request.body.empty() ? kSubmissionHead : ",").append(rollout.text);
  request.body += kSubmissionTail;
  json::value answer;
  persist(client, [&](bool) {
    Exchange exchange = client.open(request);
    answer = read_json(exchange);
  });
  return answer;
}

// The node knows a rollout by its name, which it cuts short, and which several lines may have.
Error with_lines(const Error& error, const InputFile& file, std::span<const Submitted> batch) {
  std::vector<size_t> lines;
  for (const Submitted& rollout : batch) {
    if (std::string_view(error.what()).starts_with("the rollout " + quote(rollout.name)))
      lines.push_back(rollout.line);
  }
  if (lines.empty()) return error;
  if (lines.size() > kMostBlamedLines)
    return error.within(fmt::format("{}-{}", file.place(lines.front()), lines.back()));
  return error.within(fmt::format("{}:{}", file.name(), fmt::join(lines, ",")));
}

}  // namespace

int submit_rollouts(const Client& client, const JobOptions& options) {
  const std::string target = job_target(options.job) + "/rollouts";
  InputFile file(options.file);
  const std::vector<Submitted> rollouts = read_rollouts(file);
  json::array statuses;
  for (std::span<const Submitted> left = rollouts; !left.empty();) {
    const std::span<const Submitted> batch = first_batch(left);
    try {
      const json::value answer = submit_batch(client, target, batch);
      for (const json::value& status : answer.at("rollouts").as_array()) statuses.push_back(status);
    } catch (const Error& error) {
      if (!statuses.empty()) {
        report(
            fmt::format("the {} rollouts before line {} are submitted; giving them again starts none twice",
                        statuses.size(), batch.front().line));
      }
      throw with_lines(error, file, batch);
    }
    left = left.subspan(batch.size());
  }
  print_listing(statuses, options.list, {"NAME", "STATE"}, [](const json::value& status) {
    return Row{text_at(status, "name"), text_at(status, "state")};
  });
  return 0;
}

}  // namespace dsec::cli
