#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/uploads.h"
#include "tree/walk.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

std::string image_target(std::string_view reference) {
  if (reference.empty()) throw Error(Code::invalid_argument, "the image's name is empty");
  return "/v1/images/" + escape(reference);
}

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
  return {text_at(image, "name"), text_at(image, "digest").substr(0, kShortDigest),
          format_bytes(image.at("size_bytes").to_number<uint64_t>()),
          format_age(image.at("created_at").to_number<double>())};
}

}  // namespace

int import_image(const Client& client, const ImportOptions& options) {
  print(printable(text_at(send_image(client, options), "digest")) + '\n');
  return 0;
}

int list_images(const Client& client, const ListOptions& options) {
  print_listing(client.call("GET", "/v1/images").at("images"), options, {"NAME", "DIGEST", "SIZE", "CREATED"},
                image_row);
  return 0;
}

int inspect_image(const Client& client, const std::string& reference) {
  print(format_json(client.call("GET", image_target(reference))));
  return 0;
}

int remove_images(const Client& client, const std::vector<std::string>& references) {
  return delete_each(client, references, image_target, "name");
}

}  // namespace dsec::cli
