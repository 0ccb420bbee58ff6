#include "base/text.h"
#include "e2b/pages.h"
#include "e2b/routes.h"

// A snapshot is a packed image, with a variable that names its sandbox.
namespace dsec::e2b {
namespace {

constexpr std::string_view kSourceVariable = "E2B_SNAPSHOT_OF";

std::string source_of(const json::value& image) {
  const std::string prefix = std::string(kSourceVariable) + '=';
  for (const json::value& variable : image.at("defaults").at("env").as_array()) {
    const std::string_view text = variable.as_string();
    if (text.starts_with(prefix)) return std::string(text.substr(prefix.size()));
  }
  return {};
}

json::object as_snapshot(const json::value& image) {
  json::object snapshot;
  snapshot["snapshotID"] = image.at("name");
  snapshot["names"].emplace_array().push_back(image.at("name"));
  return snapshot;
}

}  // namespace

Task<> create_snapshot(Visit& visit) {
  Fields fields = co_await visit.read_fields();
  std::string name = "snapshot-" + random_hex(8);
  fields.take("name", name);
  refuse_field(fields, "memory", "a snapshot has only the files");
  fields.require_no_others();
  Ask ask = visit.ask("POST", {"pack"});
  ask.json.emplace()["name"] = name;
  (*ask.json)["keep"].emplace_array().emplace_back("/*");
  (*ask.json)["env"].emplace_object()[kSourceVariable] = visit.subject;
  const json::object packed = co_await visit.api.call(ask);
  const json::value snapshot = as_snapshot(packed.at("image"));
  co_await visit.answer(201, snapshot);
}

Task<> list_snapshots(Visit& visit) {
  visit.allow_queries({"sandboxID", "name", "limit", "nextToken"});
  const std::string sandbox = visit.query("sandboxID");
  const std::string wanted = visit.query("name");
  const Ask ask{.method = "GET", .path = {"images"}};
  const json::object listing = co_await visit.api.call(ask);
  std::vector<Listed> listed;
  for (const json::value& image : listing.at("images").as_array()) {
    const std::string source = source_of(image);
    const std::string name = text_at(image, "name");
    if (!source.empty() && (sandbox.empty() || sandbox == source) &&
        (wanted.empty() || name == wanted || name.starts_with(wanted + ':')))
      listed.push_back({image.at("created_at").to_number<double>(), name, as_snapshot(image)});
  }
  co_await answer_page(visit, std::move(listed));
}

Task<> remove_snapshot(Visit& visit) {
  const Ask ask{.method = "DELETE", .path = {"images", visit.subject}};
  co_await visit.api.call(ask);
  co_await visit.no_content();
}

}  // namespace dsec::e2b
