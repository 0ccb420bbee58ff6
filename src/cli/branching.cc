#include <fmt/format.h>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/reconnect.h"
#include "cli/requests.h"

namespace dsec::cli {

namespace json = boost::json;

int fork_sandbox(const Client& client, const std::string& id, const ForkOptions& options) {
  json::object request{{"key", random_hex(16)}, {"labels", labels_of(options.labels)}};
  if (options.count) request["count"] = *options.count;
  if (options.job) request["job"] = *options.job;
  if (options.timeout) request["timeout"] = *options.timeout;
  print_listing(call_persistently(client, "POST", sandbox_target(id) + "/fork", request).at("sandboxes"),
                {.quiet = true}, {}, [](const json::value& fork) { return Row{text_at(fork, "id")}; });
  return 0;
}

int pack_sandbox(const Client& client, const std::string& id, const PackOptions& options) {
  json::object request{{"name", options.name},
                       {"exclude", json::array(options.exclude.begin(), options.exclude.end())},
                       {"keep", json::array(options.keep.begin(), options.keep.end())},
                       {"env", variables_of(options.env)}};
  if (options.no_memory) request["memory"] = false;
  StatusLine status;
  status.show("Packing");
  const json::value packed = call_persistently(client, "POST", sandbox_target(id) + "/pack", request);
  status.clear();
  if (options.json) {
    print(format_json(packed));
    return 0;
  }
  std::vector<Row> rows{{"LEFT OUT", "REASON", "SIZE"}};
  for (const json::value& each : packed.at("left_out").as_array())
    rows.push_back({text_at(each, "path"), text_at(each, "reason"),
                    format_bytes(each.at("size_bytes").to_number<uint64_t>())});
  if (const auto more = packed.at("unlisted").to_number<uint64_t>())
    rows.push_back({fmt::format("and {} more", more), "", ""});
  if (rows.size() > 1) print_to_stderr(format_table(rows));
  for (const json::value& warning : packed.at("warnings").as_array())
    report("warning: " + std::string(warning.as_string()));
  print(printable(text_at(packed.at("image"), "digest")) + '\n');
  return 0;
}

}  // namespace dsec::cli
