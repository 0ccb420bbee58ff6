#include "agent/dir_events.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstring>

#include "agent/paths.h"
#include "base/files.h"
#include "base/text.h"
#include "wire/messages.h"

namespace dsec::agent {
namespace {

using EventKind = wire::DirEvent::Kind;

// A watch is outside the sandbox's memory limit.
constexpr size_t kMostDirectories = 16384;
constexpr size_t kMostNameBytes = 2 * kMiB;  // Of those, and again of the events.

Error too_many_events() {
  return {Code::limit_exceeded, "a watch keeps 16384 events within 2 MiB, and has lost some"};
}

}  // namespace

DirEvents::DirEvents(const std::string& path, bool is_recursive)
    : path_(path),
      is_recursive_(is_recursive),
      root_(open_path(path, O_RDONLY | O_DIRECTORY)),
      inotify_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  if (!inotify_) throw file_error("watch " + quote(path));
  watch(root_.get(), "");
  if (is_recursive) watch_tree("", false);
}

// inotify takes only paths, and "." is the one that no command can swap.
void DirEvents::watch(int directory, const std::string& name) {
  if (directories_.size() >= kMostDirectories || directory_bytes_ + name.size() > kMostNameBytes)
    throw Error(Code::limit_exceeded, "a watch covers 16384 directories, whose paths take 2 MiB at most");
  constexpr uint32_t kMask = IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_EXCL_UNLINK;
  const int descriptor = ::fchdir(directory) < 0 ? -1 : ::inotify_add_watch(inotify_.get(), ".", kMask);
  if (descriptor < 0 && errno == ENOSPC)
    throw Error(Code::limit_exceeded, "the sandbox has used up its inotify watches");
  if (descriptor < 0) throw file_error("watch " + quote(path_ + '/' + name));
  forget(descriptor);
  directories_[descriptor] = name;
  directory_bytes_ += name.size();
}

// What a new directory holds by the time that it is watched has had no event.
void DirEvents::watch_tree(const std::string& top, bool tells_contents) {
  constexpr uint64_t kResolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV;
  const auto open = [&](const std::string& name) {
    return try_open_resolving(root_.get(), name + '.', O_RDONLY | O_DIRECTORY, kResolve);
  };
  std::vector<std::string> left;
  const auto reach = [&](const std::string& name) {
    const Fd directory = open(name);
    if (!directory) return;
    watch(directory.get(), name);
    left.push_back(name);
  };
  for (reach(top); !left.empty();) {
    const std::string name = std::move(left.back());
    left.pop_back();
    std::vector<std::string> entries;
    try {
      if (const Fd directory = open(name)) entries = names_in(directory.get(), wire::kMaxListedEntries);
    } catch (const Error& error) {
      if (error.code() == Code::limit_exceeded) throw error.within("watch " + quote(path_ + '/' + name));
    }
    for (const std::string& entry : entries) {
      if (tells_contents) add(EventKind::create, name + entry);
      reach(name + entry + '/');
    }
  }
}

void DirEvents::forget(int descriptor) {
  if (const auto node = directories_.extract(descriptor)) directory_bytes_ -= node.mapped().size();
}

void DirEvents::forget_tree(const std::string& top) {
  for (auto next = directories_.begin(); next != directories_.end();) {
    const auto& [descriptor, name] = *next++;
    if (!name.starts_with(top)) continue;
    ::inotify_rm_watch(inotify_.get(), descriptor);
    forget(descriptor);
  }
}

void DirEvents::add(EventKind kind, const std::string& name) {
  wire::DirEvent event{kind, name};
  if (loss_ || (!events_.empty() && events_.back() == event)) return;
  event_bytes_ += name.size();
  if (events_.size() == wire::kMaxDirEvents || event_bytes_ > kMostNameBytes) loss_ = too_many_events();
  events_.push_back(std::move(event));
}

void DirEvents::handle(int descriptor, uint32_t mask, const char* entry) {
  if ((mask & IN_Q_OVERFLOW) != 0) loss_ = too_many_events();
  if ((mask & IN_IGNORED) != 0) return forget(descriptor);
  const auto directory = directories_.find(descriptor);
  if (directory == directories_.end() || entry == nullptr) return;
  const std::string name = directory->second + entry;
  if ((mask & (IN_CREATE | IN_MOVED_TO)) != 0) add(EventKind::create, name);
  if ((mask & IN_MODIFY) != 0) add(EventKind::write, name);
  if ((mask & IN_ATTRIB) != 0) add(EventKind::attributes, name);
  if ((mask & IN_DELETE) != 0) add(EventKind::remove, name);
  if ((mask & IN_MOVED_FROM) != 0) add(EventKind::move_away, name);
  if (!is_recursive_ || (mask & IN_ISDIR) == 0) return;
  if ((mask & IN_MOVED_FROM) != 0) forget_tree(name + '/');
  if ((mask & (IN_CREATE | IN_MOVED_TO)) != 0) watch_tree(name + '/', (mask & IN_CREATE) != 0);
}

// Only what is there now, since a command may never stop.
void DirEvents::gather() {
  int size = 0;
  check(::ioctl(inotify_.get(), FIONREAD, &size), "measure a watch");
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(::read(inotify_.get(), bytes.data(), bytes.size()), 0));
  for (size_t at = 0; at < bytes.size();) {
    inotify_event event{};
    std::memcpy(&event, &bytes[at], sizeof event);
    at += sizeof event;
    try {
      handle(event.wd, event.mask, event.len == 0 ? nullptr : &bytes[at]);
    } catch (const Error& error) {
      if (error.code() == Code::limit_exceeded) loss_ = error;  // Else it has gone, or is not the user's.
    }
    at += event.len;
  }
}

std::vector<wire::DirEvent> DirEvents::take() {
  gather();
  event_bytes_ = 0;
  std::vector<wire::DirEvent> events = std::exchange(events_, {});
  if (const std::optional<Error> loss = std::exchange(loss_, std::nullopt)) throw Error(*loss);
  return events;
}

}  // namespace dsec::agent
