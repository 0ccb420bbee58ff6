#include "guest/disk_survey.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <map>

#include "base/files.h"
#include "guest/changes_sender.h"
#include "guest/layer_writer.h"
#include "tree/changes.h"
#include "tree/path.h"
#include "tree/relay.h"
#include "tree/status.h"
#include "tree/walk.h"

namespace dsec::guest {
namespace {

using Moment = std::pair<int64_t, int64_t>;

Moment moment_of(const timespec& time) { return {time.tv_sec, time.tv_nsec}; }

uint64_t size_in_outline(const struct stat& status) {
  return S_ISREG(status.st_mode) ? std::min<uint64_t>(status.st_size, trunk::kLargestInOutline) : 0;
}

class Surveyor : public tree::Relay {
 public:
  Surveyor(ChangesSender& sender, bool is_outline) : Relay(sender), sender_(sender), is_outline_(is_outline) {
    if (struct stat mark{}; ::stat(kLaidMark, &mark) == 0) laid_at_ = moment_of(mark.st_ctim);
  }

  void begin(const tree::Entry& found) override {
    tree::Entry entry = found;
    if (entry.role == tree::Role::by_name) entry.role = tree::Role::plain;
    Relay::begin(entry);
  }

  // The names that are left for the walk.
  std::vector<std::string> list(const std::string& path, int directory) {
    if (path == "dev" || path == "run") return {};
    const trunk::Answer answer = sender_.ask({.directory = path});
    if (answer.number == 0) return {};
    std::map<std::string_view, const trunk::Known*> missing;
    for (const trunk::Known& known : answer.known) missing.emplace(known.name, &known);

    std::vector<std::string> names = names_in(directory);
    std::erase_if(names, [&](const std::string& name) {
      struct stat status{};
      if (::fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0 ||
          S_ISSOCK(status.st_mode))
        return true;
      const auto known = missing.extract(name);
      if (S_ISDIR(status.st_mode)) return false;
      if (known && is_unchanged(status, *known.mapped())) return true;
      if (is_outline_) outline(tree::join(path, name), status);
      return is_outline_;
    });
    for (const auto& [name, known] : missing)
      begin({.path = tree::join(path, name), .role = tree::Role::whiteout});
    return names;
  }

 private:
  // No call can set the time of a change. What came from a workspace has that of its arrival.
  bool is_unchanged(const struct stat& status, const trunk::Known& known) const {
    const Moment time(known.seconds, known.nanoseconds);
    const Moment changed = moment_of(status.st_ctim);
    return !known.is_directory && size_in_outline(status) == std::min(known.size, trunk::kLargestInOutline) &&
           (changed == time || (moment_of(status.st_mtim) == time && changed <= laid_at_));
  }

  void outline(const std::string& path, struct stat status) {
    status.st_mtim = status.st_ctim;
    tree::Entry entry = tree::entry_of(path, status);
    entry.size = size_in_outline(status);
    if (entry.kind == tree::Kind::symlink) {
      entry.target.resize(PATH_MAX);
      const ssize_t length = ::readlink(("/" + path).c_str(), entry.target.data(), PATH_MAX);
      if (length <= 0) return;
      entry.target.resize(length);
    }
    if (entry.kind == tree::Kind::char_device) entry.device_major = 1;  // With no number it is a whiteout.
    begin(entry);
    if (entry.size == 0) return;
    if (!trunk::has_contents_in_outline(path)) return sender_.skip(entry.size);
    std::string contents = read_file_at(AT_FDCWD, "/" + path);
    contents.resize(entry.size);
    write(contents);
  }

  ChangesSender& sender_;
  bool is_outline_;
  Moment laid_at_;
};

}  // namespace

void send_disk(const trunk::Survey& survey) try {
  ChangesSender sender;
  Surveyor surveyor(sender, survey.is_outline);
  tree::walk(open_at(AT_FDCWD, "/", O_RDONLY | O_DIRECTORY), "/", surveyor,
             {.xattrs = !survey.is_outline,
              .list = std::bind_front(&Surveyor::list, &surveyor),
              .skip = [&](uint64_t bytes) { sender.skip(bytes); }});
  if (survey.is_outline) ::sync();  // The disk may be saved without the memory.
  sender.finish();
} catch (const Error& error) {
  throw tree::blame_for_changes(error);
}

}  // namespace dsec::guest
