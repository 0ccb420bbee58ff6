#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/reconnect.h"
#include "cli/requests.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

Row refusal_row(const json::value& refusal) {
  const json::value& port = refusal.at("port");
  return {text_at(refusal, "host") + (port.is_null() ? "" : ":" + std::to_string(port.to_number<int>())),
          text_at(refusal, "protocol"),
          std::to_string(refusal.at("count").to_number<uint64_t>()),
          format_age(refusal.at("last_at").to_number<double>()),
          text_at(refusal, "cause"),
          text_at(refusal, "reason")};
}

}  // namespace

int set_network_rules(const Client& client, const std::string& id, const NetworkRules& rules) {
  const json::object request{{"network_rules", rules_of(rules)}};
  print(printable(
            text_at(call_persistently(client, "PUT", sandbox_target(id) + "/network/rules", request), "id")) +
        '\n');
  return 0;
}

int list_refusals(const Client& client, const std::string& id, const ListOptions& options) {
  print_listing(client.call("GET", sandbox_target(id) + "/network/refusals").at("refusals"), options,
                {"DESTINATION", "PROTOCOL", "TIMES", "LAST", "CAUSE", "REASON"}, refusal_row);
  return 0;
}

}  // namespace dsec::cli
