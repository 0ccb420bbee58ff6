#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "base/units.h"
#include "cli/answers.h"
#include "cli/differences.h"
#include "cli/input_file.h"
#include "cli/interruptions.h"
#include "cli/puller.h"
#include "cli/reconnect.h"
#include "cli/removal.h"
#include "cli/requests.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr size_t kLongestEntry = 256 * kMiB;
constexpr int kExitDiffers = 1;

// The request for a sandbox like the log's, in no job, and not tied to its node, which may be gone.
json::object creation_in(json::object entry, const json::object& env) {
  const auto refuse = [](const std::string& why) { return Error(Code::invalid_argument, why); };
  if (entry["operation"] != "create" || !entry["arguments"].is_object())
    throw refuse("the log does not begin with a creation; give --sandbox");
  json::object request = std::move(entry["arguments"].get_object());
  if (const json::value* const source = request.if_contains("forked_from"))
    throw refuse("the log is of a fork of " + json::serialize(*source) + "; give --sandbox");
  std::vector<std::string> missing;
  if (const json::object* const logged = request["env"].if_object()) {
    for (const auto& variable : *logged) {
      if (!env.contains(variable.key())) missing.push_back(quote(variable.key()));
    }
  }
  if (!missing.empty()) {
    throw refuse(
        fmt::format("a log keeps no values of a sandbox's env; give -e for {}", fmt::join(missing, ", ")));
  }
  request.erase("job");
  request.erase("node");
  json::object* const labels = request["node_labels"].if_object();
  if (labels != nullptr) labels->erase("node");
  // An older node refuses these fields.
  if (labels == nullptr || labels->empty()) request.erase("node_labels");
  if (request["movable"] != true) request.erase("movable");
  request["env"] = env;
  return request;
}

// Never repeated, since its operations would be.
json::value send_log(const Client& client, const std::string& id, const InputFile& log,
                     const InputFile::JsonLine& first, bool goes_on) {
  const auto produce = [&](const Upload& upload) {
    upload.write(std::string(first.number - 1, '\n') + first.text + '\n');  // The node counts the lines.
    upload.write(log.read_ahead());
    upload.write_from(log.fd(), log.name());
  };
  StatusLine status;
  status.show("Replaying");
  Exchange exchange = client.open({.method = "POST",
                                   .target = fmt::format("{}/replay?all={}", sandbox_target(id), goes_on),
                                   .headers = {{"Content-Type", "application/octet-stream"}},
                                   .produce = produce});
  json::value summary = read_json(exchange);
  summary.as_object()["sandbox"] = id;
  return summary;
}

// After a signal this never returns, or the stop would be shown as a difference.
json::value replay_in_new_sandbox(const Client& client, const InputFile& log,
                                  const InputFile::JsonLine& first, const ReplayOptions& options) {
  const json::object creation = creation_in(first.object, variables_of(options.env));
  if (const json::value* const image = creation.if_contains("container_image");
      image != nullptr && image->is_string() && !image->get_string().empty())
    pull_if_missing(client, {.image = std::string(image->get_string())});
  Interruptions interruptions;
  std::string id;
  const Interruptions::Cleanup stop(interruptions, [&](bool is_interrupted) {
    if (id.empty()) return;
    if (options.keep) return report("kept the sandbox " + id);
    remove_sandbox(client, id, is_interrupted);
  });
  interruptions.shield([&] { id = text_at(create_persistently(client, creation), "id"); });
  return send_log(client, id, log, first, options.all);
}

int show_replay(const json::value& summary, bool as_json) {
  const json::array& differences = summary.at("differences").as_array();
  if (as_json) {
    print(format_json(summary));
  } else {
    for (const json::value& difference : differences) print(describe_difference(difference));
    print(fmt::format("{} difference{} in {}: {} replayed, {} passed over\n",
                      differences.empty() ? "no" : std::to_string(differences.size()),
                      differences.size() > 1 ? "s" : "", printable(text_at(summary, "sandbox")),
                      summary.at("replayed").to_number<uint64_t>(),
                      summary.at("passed_over").to_number<uint64_t>()));
  }
  return differences.empty() ? 0 : kExitDiffers;
}

}  // namespace

int replay_log(const Client& client, const ReplayOptions& options) {
  InputFile log(options.file);
  const std::optional<InputFile::JsonLine> first = log.read_json_line(kLongestEntry);
  // Or a `dsec log` that has failed would pass for one that replays well.
  if (!first) throw Error(Code::invalid_argument, log.name() + " holds no log");
  return show_replay(options.sandbox ? send_log(client, *options.sandbox, log, *first, options.all)
                                     : replay_in_new_sandbox(client, log, *first, options),
                     options.json);
}

}  // namespace dsec::cli
