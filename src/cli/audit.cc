#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/requests.h"

namespace dsec::cli {
namespace {

Row event_row(const boost::json::value& event) {
  return {text_at(event, "kind"), text_at(event, "subject"),
          std::to_string(event.at("count").to_number<uint64_t>()), text_at(event, "detail")};
}

}  // namespace

int audit_sandbox(const Client& client, const std::string& id, const ListOptions& options) {
  print_listing(client.call("GET", sandbox_target(id) + "/audit").at("events"), options,
                {"KIND", "SUBJECT", "TIMES", "DETAIL"}, event_row);
  return 0;
}

}  // namespace dsec::cli
