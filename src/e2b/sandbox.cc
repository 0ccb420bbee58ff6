#include "e2b/sandbox.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>

#include "codec/json.h"

namespace dsec::e2b {
namespace {

constexpr const char* kEnvdVersion = "0.6.4";  // SDKs choose their calls by it.
constexpr int64_t kLongestTimeout = 365 * 24 * 3600;

// Without one an SDK would send what is meant for the sandbox, with its token, to E2B's own servers.
constexpr const char* kDomain = "dsec.invalid";

// Whoever may run a command can write the note, and that must not break a listing.
Terms terms_from(const std::string& note, std::string image) {
  try {
    const json::object stored = json::parse(note).as_object();
    return {.template_name = codec::field_or(stored, "template", image),
            .timeout = codec::field_or(stored, "timeout", kDefaultTimeout),
            .pauses = codec::field_or(stored, "pauses", false),
            .resumes_itself = codec::field_or(stored, "resumes_itself", false),
            .has_internet = codec::field_or(stored, "has_internet", true)};
  } catch (const std::exception&) {
    return {.template_name = std::move(image)};
  }
}

}  // namespace

std::string Terms::encode() const {
  return json::serialize(json::object{{"template", template_name},
                                      {"timeout", timeout},
                                      {"pauses", pauses},
                                      {"resumes_itself", resumes_itself},
                                      {"has_internet", has_internet}});
}

Sandbox::Sandbox(json::object description)
    : info(std::move(description)), terms(terms_from(note(Terms::kNote), text("container_image"))) {}

std::string Sandbox::text(std::string_view field) const {
  return codec::field_or<std::string>(info, field, {});
}

bool Sandbox::is_live() const { return is_paused() || text("state") == "running"; }

std::optional<double> Sandbox::deadline() const {
  return codec::field_or<std::optional<double>>(info, "deadline", {});
}

int64_t Sandbox::cores() const {
  return static_cast<int64_t>(std::ceil(codec::field_or(info, "cpu_cores_limit", 0.0)));
}

// The SDK sends envd this token, and not its key. With the caller's own, rights need no second form.
json::object Sandbox::as_connection(const std::string& token) const {
  json::object object{{"templateID", terms.template_name},
                      {"alias", terms.template_name},
                      {"sandboxID", id()},
                      {"clientID", "dsec"},
                      {"envdVersion", kEnvdVersion},
                      {"domain", kDomain},
                      {"cpuCount", cores()},
                      {"memoryMB", info.at("memory_limit_mb")}};
  if (!token.empty()) object["envdAccessToken"] = token;
  return object;
}

json::object Sandbox::as_detail() const {
  json::object object = as_connection({});
  const double lifetime = is_e2bs() ? terms.timeout : kLongestTimeout;
  object["startedAt"] = foreign::as_rfc_3339(created_at());
  object["endAt"] = foreign::as_rfc_3339(deadline().value_or(created_at() + lifetime));
  object["diskSizeMB"] = codec::field_or<int64_t>(info, "disk_limit_mb", 0);
  object["state"] = is_paused() ? "paused" : "running";
  object["metadata"] = info.at("labels");
  object["allowInternetAccess"] = terms.has_internet;
  object["lifecycle"] = {{"autoResume", terms.resumes_itself},
                         {"onTimeout", terms.pauses ? "pause" : "kill"}};
  object["pausedRetentionSeconds"] = nullptr;
  object["expiresAt"] = nullptr;
  return object;
}

Task<Sandbox> find_sandbox(Visit& visit) {
  const Ask ask = visit.ask("GET", {"main"});
  json::object info = co_await foreign::call_patiently(visit.api, ask);
  Sandbox sandbox(std::move(info));
  if (sandbox.is_live() || sandbox.text("state") == "creating") co_return sandbox;
  throw Error(sandbox.text("end_reason") == "lost" ? Code::sandbox_lost : Code::sandbox_stopped,
              fmt::format("sandbox {} has ended: {}", sandbox.id(), sandbox.text("end_message")));
}

Task<Sandbox> find_running(Visit& visit) {
  Sandbox sandbox = co_await find_sandbox(visit);
  if (!sandbox.is_paused()) co_return sandbox;
  if (!sandbox.terms.resumes_itself)
    throw Error(Code::sandbox_stopped, "sandbox " + sandbox.id() + " is paused");
  const int64_t timeout = std::max(sandbox.terms.timeout, kDefaultTimeout);
  co_await resume(visit, sandbox, timeout);
  co_return sandbox;
}

Task<> set_timeout(Visit& visit, const Sandbox& sandbox, int64_t seconds) {
  Ask ask = visit.ask("PUT", {"deadline"});
  ask.json = {{"lifetime", seconds}, {"at_deadline", sandbox.terms.pauses ? "pause" : "stop"}};
  co_await visit.api.call(ask);
}

// The deadline goes first, so that it never runs without one.
Task<> resume(Visit& visit, const Sandbox& sandbox, int64_t timeout) {
  if (sandbox.is_e2bs()) co_await set_timeout(visit, sandbox, timeout);
  const Ask ask = visit.ask("POST", {"resume"});
  co_await visit.api.call(ask);
}

Task<> keep_note(Visit& visit, std::string name, std::string text) {
  Ask ask = visit.ask("PUT", {"notes", name});
  ask.json.emplace()["text"] = text;
  co_await visit.api.call(ask);
}

int64_t take_timeout(Fields& fields) {
  int64_t seconds = kDefaultTimeout;
  fields.take("timeout", seconds);
  if (seconds >= 0 && seconds <= kLongestTimeout) return seconds;
  throw Error(Code::invalid_argument,
              fmt::format("timeout must be from 0 to {} seconds, not {}", kLongestTimeout, seconds));
}

}  // namespace dsec::e2b
