#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/image_lookup.h"
#include "cli/reconnect.h"
#include "cli/uploads.h"
#include "tree/walk.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

json::value send_image(const Client& client, const ImportOptions& options) {
  std::string target = "/v1/images?name=" + escape(options.name);
  if (options.at) target += "&at=" + escape(*options.at);
  if (options.owner) target += "&owner=" + escape(*options.owner);
  if (options.is_disk) target += "&disk=true";

  const bool from_stdin = options.source == "-";
  const std::string name = from_stdin ? "stdin" : quote(options.source);
  const Fd source = from_stdin ? duplicate(STDIN_FILENO) : Fd(::open(options.source.c_str(), O_RDONLY));
  struct stat status{};
  if (!source || ::fstat(source.get(), &status) < 0) throw file_error("open " + name);

  if (options.is_disk && S_ISDIR(status.st_mode))
    throw Error(Code::invalid_argument, name + " is a directory, and a disk is one file");

  const auto walk = [&](tree::Sink& sink) { tree::walk(options.source, sink, {.xattrs = true}); };
  Progress progress("Importing", S_ISREG(status.st_mode) ? status.st_size : 0);
  Exchange exchange = client.open(S_ISDIR(status.st_mode) && !from_stdin
                                      ? tree_upload("POST", target, walk, progress)
                                      : tar_upload("POST", target, source.get(), name, progress));
  return read_json(exchange);
}

Row image_row(const json::value& image) {
  const bool is_from_old_node = !image.as_object().contains("origin");
  return {text_at(image, "name"),
          short_digest(text_at(image, "digest")),
          format_bytes(image.at("size_bytes").to_number<uint64_t>()),
          format_age(image.at("created_at").to_number<double>()),
          std::to_string(image.at("layers").as_array().size()),
          !is_from_old_node && image.at("shared").as_bool() ? "store" : "node",
          is_from_old_node ? "" : short_digest(text_at(image, "origin"))};
}

std::string describe_collection(const json::value& collected, bool is_dry_run) {
  const auto count = [&](const char* key) { return collected.at(key).to_number<uint64_t>(); };
  std::string text =
      fmt::format("{} {} in {} object{}\n", is_dry_run ? "Would free" : "Freed", format_bytes(count("bytes")),
                  count("objects"), count("objects") == 1 ? "" : "s");
  if (count("spared_bytes") == 0) return text;
  std::vector<std::string> nodes;
  for (const json::value& node : collected.at("holders").as_array())
    nodes.push_back(printable(std::string(node.as_string())));
  text += fmt::format("Kept {} with no name, which is still in use\n", format_bytes(count("spared_bytes")));
  if (nodes.empty()) return text;
  return text +
         fmt::format("Held by node {}; gc there lets go of what no sandbox uses\n", fmt::join(nodes, ", "));
}

}  // namespace

int import_image(const Client& client, const ImportOptions& options) {
  print(printable(text_at(send_image(client, options), "digest")) + '\n');
  return 0;
}

int list_images(const Client& client, const ListOptions& options) {
  print_listing(client.call("GET", "/v1/images").at("images"), options,
                {"NAME", "DIGEST", "SIZE", "CREATED", "LAYERS", "PLACE", "ORIGIN"}, image_row);
  return 0;
}

int inspect_image(const Client& client, const std::string& reference) {
  print(format_json(client.call("GET", image_target(in_full(client, reference)))));
  return 0;
}

int remove_images(const Client& client, const std::vector<std::string>& references) {
  return call_for_each(references, "name", [&](const std::string& reference) {
    return client.call("DELETE", image_target(in_full(client, reference)));
  });
}

int show_cache(const Client& client, bool as_json) {
  const json::value counters = client.call("GET", "/v1/cache");
  std::vector<Row> rows;
  for (const auto& counter : counters.as_object()) {
    std::string name(counter.key());
    const auto count = counter.value().to_number<uint64_t>();
    const bool is_size = name.ends_with("_bytes");
    if (is_size) name.resize(name.rfind('_'));
    std::ranges::replace(name, '_', ' ');
    rows.push_back({name, is_size ? format_bytes(count) : std::to_string(count)});
  }
  print(as_json ? format_json(counters) : format_table(rows));
  return 0;
}

int collect_garbage(const Client& client, const CollectOptions& options) {
  StatusLine status;
  status.show("Looking for unused layers");
  const json::value collected =
      call_persistently(client, "POST", options.dry_run ? "/v1/gc?dry_run=true" : "/v1/gc");
  status.clear();
  print(options.json ? format_json(collected) : describe_collection(collected, options.dry_run));
  return 0;
}

}  // namespace dsec::cli
