#include <boost/json/value_from.hpp>

#include "e2b/routes.h"

// A new sandbox, and the network that it gets then or later.
namespace dsec::e2b {
namespace {

std::vector<std::string> take_destinations(Fields& network, const char* name) {
  std::vector<std::string> destinations;
  network.take(name, destinations);
  std::ranges::replace(destinations, std::string("0.0.0.0/0"), std::string("*"));
  return destinations;
}

// At E2B an allowance beats a denial, and here a denial wins. They agree if there is only one kind, or if all
// else is denied. The denials of the config hold in any case.
json::value take_rules(Fields& network, bool has_internet, const Settings& settings) {
  const std::vector<std::string> allowed = take_destinations(network, "allowOut");
  const std::vector<std::string> denied = take_destinations(network, "denyOut");
  for (const char* const name : {"dnsServers", "egressProxy", "rules"}) refuse_field(network, name);
  const bool denies_all = !has_internet || std::ranges::count(denied, "*") > 0;
  if (!denies_all && !allowed.empty() && !denied.empty())
    throw unsupported("allowOut with denyOut", "give one of them, or deny 0.0.0.0/0");
  std::map<std::string, bool> rules = settings.network_rules;
  if (denies_all) std::erase_if(rules, [&](const auto& rule) { return rule.second || allowed.empty(); });
  for (const std::string& destination : allowed) rules.emplace(destination, true);
  for (const std::string& destination : denied) {
    if (!denies_all) rules[destination] = false;
  }
  return json::value_from(rules);
}

json::value take_network(Fields& fields, Terms& terms, const Settings& settings) {
  fields.take("allow_internet_access", terms.has_internet);
  Fields network = fields_within(fields, "network");
  json::value rules = take_rules(network, terms.has_internet, settings);
  for (const char* const name :
       {"allowPublicTraffic", "exposeLocalhostPorts", "maskRequestHost", "httpsPorts"})
    refuse_field(network, name, "no port is public; use `dsec forward`");
  network.require_no_others();
  return rules;
}

void take_lifecycle(Fields& fields, Terms& terms) {
  terms.timeout = take_timeout(fields);
  fields.take("autoPause", terms.pauses);
  if (terms.pauses) refuse_false(fields, "autoPauseMemory", "a pause keeps the memory");
  if (!terms.pauses) fields.find("autoPauseMemory");
  Fields resumption = fields_within(fields, "autoResume");
  resumption.take("enabled", terms.resumes_itself);
  resumption.require_no_others();
  refuse_field(fields, "pausedRetentionSeconds", "a paused sandbox stays until it is killed");
}

json::object translate_creation(Fields& fields, const Settings& settings) {
  Terms terms;
  Strings metadata;
  Strings env;
  int64_t memory_mb = static_cast<int64_t>(settings.memory_limit_mb);
  std::optional<int64_t> cores;
  fields.require("templateID", terms.template_name);
  fields.take("metadata", metadata);
  fields.take_secret("envVars", env);
  fields.take("memoryMB", memory_mb);
  fields.take("cpuCount", cores);
  fields.find("secure");  // It always is.
  take_lifecycle(fields, terms);
  const json::value rules = take_network(fields, terms, settings);
  for (const char* const name : {"mcp", "iam", "volumeMounts"}) refuse_field(fields, name);
  fields.require_no_others();

  if (metadata.contains(settings.image_key)) terms.template_name = metadata.at(settings.image_key);
  json::object request{{"container_image", terms.template_name},
                       {"labels", json::value_from(metadata)},
                       {"env", json::value_from(env)},
                       {"memory_limit_mb", memory_mb},
                       {"network_rules", rules},
                       {"ttl_running_stop", foreign::kNeverIdle},
                       {"output_grace", foreign::kOutputGrace},
                       {"lifetime", terms.timeout},
                       {"at_deadline", terms.pauses ? "pause" : "stop"}};
  request["notes"].emplace_object()[Terms::kNote] = terms.encode();
  if (cores) request["cpu_cores_limit"] = *cores;
  return request;
}

}  // namespace

Task<> create_sandbox(Visit& visit) {
  Fields fields = co_await visit.read_fields();
  Ask ask{.method = "POST", .path = {"sandboxes"}, .json = translate_creation(fields, visit.settings)};
  if (const std::string key = visit.header("Idempotency-Key"); !key.empty()) (*ask.json)["key"] = key;
  json::object info = co_await visit.api.call(ask);
  const json::value connection = Sandbox(std::move(info)).as_connection(visit.token);
  co_await visit.answer(201, connection);
}

Task<> update_network(Visit& visit) {
  Fields fields = co_await visit.read_fields();
  const Sandbox sandbox = co_await find_sandbox(visit);
  Terms terms = sandbox.terms;
  fields.take("allow_internet_access", terms.has_internet);
  Ask ask = visit.ask("PUT", {"network", "rules"});
  ask.json.emplace()["network_rules"] = take_rules(fields, terms.has_internet, visit.settings);
  fields.require_no_others();
  co_await visit.api.call(ask);
  if (terms.has_internet != sandbox.terms.has_internet && sandbox.is_e2bs())
    co_await keep_note(visit, Terms::kNote, terms.encode());
  co_await visit.no_content();
}

}  // namespace dsec::e2b
