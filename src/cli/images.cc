#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/commands.h"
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

  const bool from_stdin = options.source == "-";
  const std::string name = from_stdin ? "stdin" : quote(options.source);
  const Fd source = from_stdin ? duplicate(STDIN_FILENO) : Fd(::open(options.source.c_str(), O_RDONLY));
  struct stat status{};
  if (!source || ::fstat(source.get(), &status) < 0) throw file_error("open " + name);

  const auto walk = [&](tree::Sink& sink) { tree::walk(options.source, sink, {.xattrs = true}); };
  Progress progress("Importing", S_ISREG(status.st_mode) ? status.st_size : 0);
  Exchange exchange = client.open(S_ISDIR(status.st_mode) && !from_stdin
                                      ? tree_upload("POST", target, walk, progress)
                                      : tar_upload("POST", target, source.get(), name, progress));
  return read_json(exchange);
}

Row image_row(const json::value& image) {
  constexpr size_t kShortDigest = std::string_view("sha256:").size() + 12;
  const bool has_origin = image.as_object().contains("origin");  // An older node gives none.
  return {text_at(image, "name"),
          text_at(image, "digest").substr(0, kShortDigest),
          format_bytes(image.at("size_bytes").to_number<uint64_t>()),
          format_age(image.at("created_at").to_number<double>()),
          std::to_string(image.at("layers").as_array().size()),
          has_origin ? text_at(image, "origin").substr(0, kShortDigest) : ""};
}

}  // namespace

int import_image(const Client& client, const ImportOptions& options) {
  print(printable(text_at(send_image(client, options), "digest")) + '\n');
  return 0;
}

int list_images(const Client& client, const ListOptions& options) {
  print_listing(client.call("GET", "/v1/images").at("images"), options,
                {"NAME", "DIGEST", "SIZE", "CREATED", "LAYERS", "ORIGIN"}, image_row);
  return 0;
}

int inspect_image(const Client& client, const std::string& reference) {
  print(format_json(client.call("GET", image_target(reference))));
  return 0;
}

int remove_images(const Client& client, const std::vector<std::string>& references) {
  return delete_each(client, references, image_target, "name");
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
  const auto objects = collected.at("objects").to_number<uint64_t>();
  print(options.json ? format_json(collected)
                     : fmt::format("{} {} in {} object{}\n", options.dry_run ? "Would free" : "Freed",
                                   format_bytes(collected.at("bytes").to_number<uint64_t>()), objects,
                                   objects == 1 ? "" : "s"));
  return 0;
}

}  // namespace dsec::cli
