#include "cli/build_context.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/nowide/utf/convert.hpp>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "tar/tar.h"
#include "tree/path.h"
#include "tree/relay.h"
#include "tree/walk.h"

namespace dsec::cli {
namespace {

Fd open_for_reading(const std::string& path) {
  Fd file = path == "-" ? duplicate(STDIN_FILENO) : Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw file_error("open " + quote(path));
  return file;
}

// Null if none of them is there.
std::optional<std::string> first_of(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (::access(path.c_str(), F_OK) == 0) return path;
  }
  return std::nullopt;
}

// An ignored directory is walked only for the exceptions in it.
class Unignored : public tree::Relay {
 public:
  Unignored(tree::Sink& next, const tree::Patterns& ignored) : Relay(next), ignored_(ignored) {}

  bool wants(const tree::Entry& entry) override { return !ignored_.covers(entry.path); }
  void begin(const tree::Entry& entry) override {
    if (entry.kind != tree::Kind::directory || wants(entry)) Relay::begin(entry);
  }

 private:
  const tree::Patterns& ignored_;
};

}  // namespace

std::string read_small_file(const std::string& path) {
  const Fd file = open_for_reading(path);
  std::string text(kMiB + 1, '\0');
  try {
    text.resize(read_full(file.get(), text));
  } catch (const Error& error) {
    throw file_error("read " + quote(path), error.os_error());
  }
  if (text.size() > kMiB) throw Error(Code::limit_exceeded, quote(path) + " has over 1 MiB");
  return text;
}

BuildContext::BuildContext(std::string path, const std::optional<std::string>& file)
    : path_(std::move(path)) {
  struct stat status{};
  if (path_ != "-" && ::stat(path_.c_str(), &status) < 0)
    throw file_error("open the context " + quote(path_));
  is_directory_ = S_ISDIR(status.st_mode);
  if (!is_directory_ && (!file || (file == "-" && path_ == "-")))
    throw Error(Code::invalid_argument,
                "the context is no directory, so it must be a tar, and -f must name a file");
  const std::string usual = path_ + "/Dockerfile";
  const std::string chosen =
      file ? *file : first_of({usual, path_ + "/dockerfile", path_ + "/Containerfile"}).value_or(usual);
  const std::string bytes = read_small_file(chosen);
  dockerfile_ = boost::nowide::utf::convert_string<char>(bytes.data(), bytes.data() + bytes.size());
  if (!is_directory_) return;
  if (const auto list = first_of({chosen + ".dockerignore", path_ + "/.dockerignore"}))
    ignored_ = tree::Patterns::of_ignore_file(read_small_file(*list));
}

void BuildContext::send(const Upload& upload, Progress& progress) const {
  if (!is_directory_) {
    return upload.write_from(open_for_reading(path_).get(), quote(path_),
                             [&](size_t count) { progress.add(count); });
  }
  const auto writer = tar::make_writer([&](std::string_view data) {
    upload.write(data);
    progress.add(data.size());
  });
  Unignored sink(*writer, ignored_);
  tree::walk(path_, sink, {.list = [&](const std::string& path, int directory) {
               return ignored_.prune(path, names_in(directory));
             }});
  writer->finish();
}

}  // namespace dsec::cli
