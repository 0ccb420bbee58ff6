// What is done with an environment once it is made: its check, and its export.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>
#include <filesystem>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/image_lookup.h"
#include "cli/interruptions.h"
#include "cli/puller.h"
#include "cli/reconnect.h"
#include "tar/tar.h"
#include "tree/extractor.h"

namespace dsec::cli {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr std::string_view kRegistryPrefix = "docker://";
constexpr std::string_view kLayoutPrefix = "oci:";

json::object request_for(const Client& client, const SandboxOptions& given) {
  const SandboxOptions images = with_images_in_full(client, given);
  json::object request{{"image", images.image},
                       {"toolkits", json::array(images.toolkits.begin(), images.toolkits.end())}};
  if (images.workspace) request["workspace"] = *images.workspace;
  return request;
}

Exchange open_stream(const Client& client, std::string target, const json::object& request) {
  return client.open(
      {.method = "POST",
       .target = std::move(target),
       .headers = {{"Content-Type", "application/json"}, {"Accept", "application/vnd.dsec.stream"}},
       .body = json::serialize(request)});
}

void push(const Client& client, json::object request, const std::string& destination) {
  request["destination"] = destination;
  if (const auto location = locate(client, destination))
    request["credentials"] = read_credentials(location->registry);
  StatusLine status;
  std::string digest;
  persist(client, [&](bool) {
    Exchange exchange = open_stream(client, "/v1/pushes", request);
    FrameReader frames(exchange);
    while (const auto frame = frames.next()) {
      const PullProgress done = parse_progress(frame->data);
      status.show(fmt::format("Pushing: {}, {} of {} layers", format_bytes(done.bytes_done), done.layers_done,
                              done.layers_total));
    }
    digest = text_at(frames.ending(), "digest");
  });
  status.clear();
  print(printable(digest) + '\n');
}

void receive(const Client& client, const json::object& request,
             const std::function<void(const tar::Input&)>& consume) {
  Exchange exchange = open_stream(client, "/v1/exports", request);
  FrameReader frames(exchange);
  Progress progress("Exporting");
  std::string_view left;
  consume([&](std::span<char> buffer) {
    if (left.empty()) left = frames.next().value_or(FrameReader::Frame()).data;
    const size_t size = left.copy(buffer.data(), buffer.size());
    left.remove_prefix(size);
    progress.add(size);
    return size;
  });
}

void copy(const tar::Input& input, const tar::Output& output) {
  std::string buffer(size_t{256} << 10, '\0');
  while (const size_t size = input(buffer)) output({buffer.data(), size});
}

void write_archive(const tar::Input& input, const std::string& path, const std::string& shown) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!file) throw file_error("write " + quote(shown));
  copy(input, [&](std::string_view data) { write_all(file.get(), data); });
}

void write_layout(const tar::Input& input, const std::string& path, const std::string& shown) {
  if (::mkdir(path.c_str(), 0777) < 0) throw file_error("write " + quote(shown));
  const auto extractor =
      tree::make_extractor(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY), {.untrusted = true});
  tar::read(input, *extractor);
  extractor->finish();
}

// Under another name until it is whole.
void save(const Client& client, const json::object& request, fs::path path, bool is_layout) {
  if (!path.has_filename()) path = path.parent_path();
  std::error_code ignored;
  const fs::file_status there = fs::status(path, ignored);
  if (is_layout ? exists(there) && !(is_directory(there) && fs::is_empty(path, ignored))
                : is_directory(there)) {
    throw Error(Code::invalid_argument,
                quote(path.string()) +
                    (is_layout ? " is there already" : " is a directory; for a layout, write oci:DIRECTORY"));
  }
  if (is_other(there))
    return receive(client, request, [&](const tar::Input& input) { write_archive(input, path, path); });
  if (exists(there)) path = fs::canonical(path);
  const std::string draft = path.string() + ".part-" + random_hex(4);
  Interruptions interruptions;
  const Interruptions::Cleanup cleanup(interruptions, [&](bool) { fs::remove_all(draft, ignored); });
  persist(client, [&](bool) {
    fs::remove_all(draft, ignored);
    receive(client, request,
            [&](const tar::Input& input) { (is_layout ? write_layout : write_archive)(input, draft, path); });
  });
  if (::rename(draft.c_str(), path.c_str()) < 0) throw file_error("write " + quote(path.string()));
}

}  // namespace

int check_image(const Client& client, const SandboxOptions& images, const CheckOptions& options) {
  json::object request = request_for(client, images);
  request["projects"] = json::array(options.projects.begin(), options.projects.end());
  request["ignore"] = json::array(options.ignore.begin(), options.ignore.end());
  StatusLine status;
  status.show("Checking");
  const json::value check = call_persistently(client, "POST", "/v1/checks", request);
  status.clear();
  const json::array& findings = check.at("findings").as_array();
  std::string text;
  for (const json::value& each : findings) {
    text += printable(fmt::format("{}: {}: {} [{}]", text_at(each, "severity"), text_at(each, "path"),
                                  text_at(each, "message"), text_at(each, "kind"))) +
            '\n';
  }
  const size_t count = findings.size() + check.at("unlisted").to_number<size_t>();
  const size_t projects = check.at("projects").as_array().size();
  text += fmt::format("{} finding{} in {} entries and {} project{}\n", count, count == 1 ? "" : "s",
                      check.at("entries").to_number<uint64_t>(), projects, projects == 1 ? "" : "s");
  print(options.json ? format_json(check) : text);
  return check.at("passed").as_bool() && !(options.strict && count > 0) ? 0 : 1;
}

int export_image(const Client& client, const SandboxOptions& images, const ExportOptions& options) {
  const std::string& destination = options.destination;
  json::object request = request_for(client, images);
  if (destination.starts_with(kRegistryPrefix)) {
    if (options.name)
      throw Error(Code::invalid_argument, "--tag is for an archive or a layout; a push has its name");
    push(client, request, destination.substr(kRegistryPrefix.size()));
    return 0;
  }
  if (options.name) request["name"] = *options.name;
  if (destination == "-") {
    if (::isatty(STDOUT_FILENO) == 1) throw Error(Code::invalid_argument, "stdout is a terminal");
    receive(client, request, [](const tar::Input& input) { copy(input, print); });
    return 0;
  }
  const bool is_layout = destination.starts_with(kLayoutPrefix);
  const bool has_prefix =
      is_layout || destination.starts_with("oci-archive:") || destination.starts_with("docker-archive:");
  const std::string path = destination.substr(has_prefix ? destination.find(':') + 1 : 0);
  if (path.empty()) throw Error(Code::invalid_argument, "the destination is empty");
  if (has_prefix && path.find(':') != std::string::npos)
    throw Error(Code::invalid_argument, "give the image's name with --tag, and not after the path");
  if (std::ranges::count(split(".gz .tgz .xz .zst .bz2", ' '), fs::path(path).extension().string()) > 0)
    throw Error(Code::invalid_argument,
                "an archive is not compressed; export to - and pipe that through a compressor");
  save(client, request, path, is_layout);
  return 0;
}

}  // namespace dsec::cli
