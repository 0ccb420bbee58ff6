#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cstdlib>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "cli/answers.h"
#include "cli/build_context.h"
#include "cli/image_lookup.h"
#include "cli/puller.h"
#include "cli/reconnect.h"
#include "cli/requests.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr size_t kKeptOutputBytes = 64 * kKiB;

std::pair<std::string, std::string> read_secret(const std::string& text) {
  std::map<std::string, std::string> parts;
  for (const std::string_view part : split(text, ',')) {
    const size_t equals = std::min(part.find('='), part.size());
    parts[part.substr(0, equals) == "source" ? "src" : std::string(part.substr(0, equals))] =
        part.substr(std::min(equals + 1, part.size()));
  }
  parts.erase("type");
  if (!parts.contains("id") || parts.size() != 1 + (parts.contains("src") || parts.contains("env") ? 1U : 0U))
    throw Error(Code::invalid_argument, "--secret takes id=ID, and src=FILE or env=KEY");
  if (parts.contains("src")) return {parts["id"], read_small_file(parts["src"])};
  const std::string variable = parts.contains("env") ? parts["env"] : parts["id"];
  const char* const value = std::getenv(variable.c_str());
  if (value == nullptr)
    throw Error(Code::invalid_argument, "there is no variable " + quote(variable) + " for a secret");
  return {parts["id"], value};
}

json::object request_for(const BuildOptions& options, const SandboxOptions& steps,
                         const BuildContext& context) {
  json::object request{{"dockerfile", context.dockerfile()},
                       {"names", json::array(options.names.begin(), options.names.end())},
                       {"build_args", variables_of(options.arguments)},
                       {"cache", !options.no_cache},
                       {"pull", options.pull}};
  const json::object sandbox = sandbox_request(steps);
  for (const char* key :
       {"labels", "network_rules", "memory_limit_mb", "cpu_cores_limit", "disk_limit_mb", "qos", "job"}) {
    if (sandbox.contains(key)) request[key] = sandbox.at(key);
  }
  if (options.target) request["target"] = *options.target;
  if (options.step_timeout) request["step_timeout"] = *options.step_timeout;
  json::object& secrets = request["secrets"].emplace_object();
  for (const std::string& text : options.secrets) {
    const auto [id, value] = read_secret(text);
    secrets[id] = value;
  }
  return request;
}

// Without sending the context, so that a mistake is told at once.
json::array bases_in(const Client& client, json::object request) {
  request["dry_run"] = true;
  json::array bases;
  persist(client, [&](bool) {
    Exchange exchange =
        client.open({.method = "POST", .target = "/v1/builds", .body = json::serialize(request) + '\n'});
    FrameReader frames(exchange);
    while (frames.next()) {
    }
    bases = frames.ending().at("bases").as_array();
  });
  return bases;
}

// Only for those that will be pulled: a credential helper is slow.
json::object credentials_for(const Client& client, const json::array& bases, bool pulls) {
  json::object all;
  for (const json::value& base : bases) {
    const std::string reference(base.as_string());
    const std::optional<Location> location = locate(client, reference);
    if (!location || all.contains(location->registry) || (!pulls && !find_image(client, reference).is_null()))
      continue;
    if (const json::value found = read_credentials(location->registry); found.is_object())
      all.insert(found.get_object().begin(), found.get_object().end());
  }
  return all;
}

// Shows a build on stderr.
class Narrator {
 public:
  explicit Narrator(bool is_quiet) : is_quiet_(is_quiet) {}

  void tell_step(const json::value& step) {
    const std::string state = text_at(step, "state");
    const std::string title = fmt::format("[{}] {}", step.at("line").to_number<uint64_t>(),
                                          printable(text_at(step, "instruction")));
    unshown_.clear();
    if (state == "done" && title == std::exchange(running_, {})) return;
    if (state == "running") running_ = title;
    const char* const remark = state == "cached"    ? " (cached)"
                               : state == "waiting" ? " (another build is running it)"
                                                    : "";
    tell_output((is_mid_line_ && !is_quiet_ ? "\n" : "") + title + remark + "\n");
  }

  void tell_output(std::string_view bytes) {
    is_mid_line_ = !bytes.ends_with('\n');
    if (!is_quiet_) return print_to_stderr(bytes);
    unshown_ += bytes;
    if (unshown_.size() > 2 * kKeptOutputBytes) unshown_.erase(0, unshown_.size() - kKeptOutputBytes);
  }

  void tell_failure() { print_to_stderr(unshown_ + (is_mid_line_ ? "\n" : "")); }

 private:
  bool is_quiet_;
  bool is_mid_line_ = false;
  std::string running_;
  std::string unshown_;
};

json::value follow_build(const Client& client, const json::object& request, const BuildContext& context,
                         Narrator& narrator) {
  const auto produce = [&](const Upload& upload) {
    Progress progress("Sending the context");
    upload.write(json::serialize(request) + '\n');
    context.send(upload, progress);
  };
  Exchange exchange = client.open({.method = "POST", .target = "/v1/builds", .produce = produce});
  FrameReader frames(exchange);
  while (const auto frame = frames.next())
    frame->is_stderr ? narrator.tell_output(frame->data) : narrator.tell_step(json::parse(frame->data));
  return frames.ending().at("image");
}

}  // namespace

int build_image(const Client& client, const BuildOptions& options, const SandboxOptions& steps) {
  if (options.names.empty() && !options.dry_run) throw Error(Code::invalid_argument, "-t NAME is required");
  const BuildContext context(options.context, options.file);
  json::object request = request_for(options, steps, context);
  const json::array bases = bases_in(client, request);
  if (options.dry_run) {
    for (const json::value& base : bases) print(printable(std::string(base.as_string())) + '\n');
    return 0;
  }
  request["credentials"] = credentials_for(client, bases, options.pull);
  Narrator narrator(options.quiet);
  json::value image;
  try {
    const auto attempt = [&](bool) { image = follow_build(client, request, context, narrator); };
    context.can_be_sent_again() ? persist(client, attempt) : attempt(false);
  } catch (const Error& error) {
    narrator.tell_failure();
    if (error.code() != Code::build_failed) throw;
    report(error);
    return 1;
  }
  print(printable(text_at(image, "digest")) + '\n');
  return 0;
}

}  // namespace dsec::cli
