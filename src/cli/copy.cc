#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/copy_plan.h"
#include "cli/copy_sinks.h"
#include "cli/uploads.h"
#include "tar/tar.h"
#include "tree/walk.h"

namespace dsec::cli {
namespace {

// The files of one sandbox, as one user sees them.
struct Remote {
  const Client& client;
  std::string id;
  std::optional<std::string> user;

  std::string target(std::string_view call, std::string_view path) const {
    return sandbox_target(id) + "/" + std::string(call) + "?path=" + escape(path) +
           (user ? "&user=" + escape(*user) : "");
  }

  Found look_up(const std::string& path) const {
    try {
      const boost::json::value info = client.call("GET", target("stat", path));
      const std::string type = text_at(info, "type");
      if (type == "symlink") return {Found::Kind::link, text_at(info, "link_target")};
      if (type == "directory") return {Found::Kind::directory};
      return {type == "file" ? Found::Kind::file : Found::Kind::other};
    } catch (const Error& error) {
      if (error.code() == Code::file_error && error.os_error() == ENOENT) return {};
      throw;
    }
  }
};

void copy_in(const std::string& source, const Remote& remote, const std::string& destination) {
  Progress progress("Copying");
  if (source == "-") {
    remote.client.open(
        tar_upload("PUT", remote.target("tree", destination), STDIN_FILENO, "stdin", progress));
    return;
  }
  struct stat status{};
  if (::stat(source.c_str(), &status) < 0) throw file_error("copy " + quote(source));
  if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
    throw Error(Code::file_error, quote(source) + " is neither a regular file nor a directory");
  }
  const Placement placement = place_copy(source, S_ISDIR(status.st_mode), destination,
                                         [&](const std::string& path) { return remote.look_up(path); });
  const auto walk = [&](tree::Sink& sink) { tree::walk(source, *make_renamer(placement.name, sink)); };
  remote.client.open(tree_upload("PUT", remote.target("tree", placement.directory), walk, progress));
}

void copy_out(const Remote& remote, const std::string& source, const std::string& destination) {
  if (destination == "-" && ::isatty(STDOUT_FILENO) == 1) {
    throw Error(Code::invalid_argument, "a tar is not for a terminal: redirect stdout");
  }
  Exchange exchange = remote.client.open({.method = "GET",
                                          .target = remote.target("tree", source),
                                          .headers = {{"Accept", "application/vnd.dsec.stream"}}});
  FrameReader frames(exchange);
  if (destination == "-") {
    while (const auto frame = frames.next()) print(frame->data);
    return;
  }

  Progress progress("Copying");
  std::string_view unread;
  const auto input = [&](std::span<char> buffer) {
    if (unread.empty()) unread = frames.next().value_or(FrameReader::Frame{}).data;
    const size_t count = unread.copy(buffer.data(), buffer.size());
    unread.remove_prefix(count);
    progress.add(count);
    return count;
  };
  const auto copy = make_local_copy(source, destination);
  tar::read(input, *copy);
  copy->finish();
}

}  // namespace

int copy_files(const Client& client, const CopyOptions& options) {
  const CopySide from = parse_location(options.source);
  const CopySide to = parse_location(options.destination);
  if (from.sandbox.empty() == to.sandbox.empty()) {
    throw Error(Code::invalid_argument,
                "one of the two paths must be in a sandbox, as ID:PATH, and the other on this machine "
                "(start it with ./ if it has a colon)");
  }
  if (from.sandbox.empty()) {
    copy_in(from.path, {client, to.sandbox, options.user}, to.path);
  } else {
    copy_out({client, from.sandbox, options.user}, from.path, to.path);
  }
  return 0;
}

}  // namespace dsec::cli
