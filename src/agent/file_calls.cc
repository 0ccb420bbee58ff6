#include "agent/file_calls.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "agent/file_changes.h"
#include "agent/paths.h"
#include "agent/privileges.h"
#include "agent/surroundings.h"
#include "base/capabilities.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/sockets.h"
#include "base/text.h"
#include "tree/extractor.h"
#include "tree/status.h"
#include "tree/walk.h"
#include "wire/tree_frames.h"

namespace dsec::agent {
namespace {

using wire::Type;

wire::Frame next_frame(int socket) {
  auto frame = wire::receive(socket);
  if (!frame) throw Error(Code::unavailable, "the node hung up");
  return std::move(*frame);
}

auto tree_sender(int socket) {
  return wire::make_tree_sender([socket](std::string_view bytes) { write_all(socket, bytes); });
}

// Returns whether the borrower has copied all. Not /dev/shm, whose pages would be charged to the borrower.
bool lend(int socket, int file) {
  if (!is_on_disk(file)) throw Error(Code::unsupported, "only a file on the sandbox's disk can be lent");
  send_packet(socket, wire::frame_bytes(Type::done), std::array{file});
  return next_frame(socket).type == Type::done;
}

// Stops at the size that the file had when opened, because a command may keep it growing.
void read_file(int socket, const wire::FileRequest& request) {
  const std::string& path = request.path;
  const Fd file = open_regular(path, O_RDONLY);
  if (request.lends) return void(lend(socket, file.get()));
  struct stat status{};
  check(::fstat(file.get(), &status), "stat");
  if (static_cast<uint64_t>(status.st_size) > request.max_size) throw wire::too_large(path, request.max_size);
  std::string buffer(std::min<size_t>(status.st_size, wire::kMaxPayloadBytes), '\0');
  for (size_t left = status.st_size; left > 0;) {
    const ssize_t count = ::read(file.get(), buffer.data(), std::min(left, buffer.size()));
    if (count < 0) throw file_error("read " + quote(path));
    if (count == 0) break;
    wire::send(socket, Type::data, {buffer.data(), static_cast<size_t>(count)});
    left -= count;
  }
}

bool is_same_version(const struct stat& one, const struct stat& other) {
  return one.st_size == other.st_size && one.st_mtim.tv_sec == other.st_mtim.tv_sec &&
         one.st_mtim.tv_nsec == other.st_mtim.tv_nsec;
}

void write_file(int socket, const wire::FileRequest& request) {
  make_directories(request.path.substr(0, request.path.rfind('/') + 1));
  struct stat status{};
  const bool is_new = ::lstat(request.path.c_str(), &status) < 0;
  // Under fs.protected_regular, which systemd sets, O_CREAT refuses even root another's file in /tmp.
  const int may_create = !is_new && S_ISREG(status.st_mode) ? 0 : O_CREAT;
  const Fd file = open_regular(request.path, O_WRONLY | O_TRUNC | may_create);
  // A client that lost its connection may have written the file anew before this call hears of that.
  check(::fstat(file.get(), &status), "stat");
  const OnFailure undo([&] {
    struct stat now{};
    if (is_new && ::fstat(file.get(), &now) == 0 && is_same_version(now, status))
      ::unlink(request.path.c_str());
  });
  if (request.lends && !lend(socket, file.get())) {
    ::fstat(file.get(), &status);
    throw Error(Code::unavailable, "the borrower gave up");
  }
  for (wire::Frame frame; !request.lends && (frame = next_frame(socket)).type == Type::data;) {
    try {
      write_all(file.get(), frame.payload);
      ::fstat(file.get(), &status);
    } catch (const Error& error) {
      ::fstat(file.get(), &status);
      throw file_error("write " + quote(request.path), error.os_error());
    }
  }
  if (request.mode >= 0 && ::fchmod(file.get(), request.mode) < 0) {
    throw file_error("set the mode of " + quote(request.path));
  }
}

// Null, with errno set, if it can't be examined. An empty name means `dir` itself.
std::optional<tree::Entry> describe(int dir, const std::string& name) {
  struct stat status{};
  if (::fstatat(dir, name.c_str(), &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0) return std::nullopt;
  tree::Entry entry = tree::entry_of(name, status);
  entry.size = status.st_size;
  if (entry.kind == tree::Kind::symlink) {
    std::array<char, PATH_MAX> text;
    entry.target.assign(text.data(),
                        std::max<ssize_t>(::readlinkat(dir, name.c_str(), text.data(), PATH_MAX), 0));
  }
  return entry;
}

void stat_path(int socket, const std::string& path) {
  auto entry = describe(open_path(path, O_PATH | O_NOFOLLOW).get(), "");
  if (!entry) throw file_error("stat " + quote(path));
  const std::string trimmed = path.substr(0, path.find_last_not_of('/') + 1);
  entry->path = trimmed.empty() ? "/" : trimmed.substr(trimmed.rfind('/') + 1);
  wire::send(socket, Type::entry, wire::encode_entry(*entry));
}

void list_dir(int socket, const std::string& path) {
  const Fd dir = open_path(path, O_RDONLY | O_DIRECTORY);
  std::vector<std::string> names;
  try {
    names = names_in(dir.get(), wire::kMaxListedEntries);
  } catch (const Error& error) {
    if (error.code() == Code::limit_exceeded) throw error.within("list " + quote(path));
    throw file_error("list " + quote(path), error.os_error());
  }
  const auto sender = tree_sender(socket);
  for (const std::string& name : names) {
    const auto entry = describe(dir.get(), name);
    if (!entry && errno != ENOENT) throw file_error("list " + quote(path));
    if (entry) sender->begin(*entry);
  }
  sender->finish();
}

void read_tree(int socket, const std::string& path) {
  open_path(path, O_PATH);
  const auto sender = tree_sender(socket);
  tree::walk(path, *sender);
  sender->finish();
}

void write_tree(int socket, const wire::FileRequest& request) {
  make_directories(request.path);
  const auto extractor = tree::make_extractor(open_path(request.path, O_PATH | O_DIRECTORY),
                                              {.keeps_owners = request.keeps_owners});
  wire::receive_tree([socket] { return next_frame(socket); }, *extractor);
}

// Root makes a missing directory, where the user may have no right to, and hands it over.
void prepare(const wire::FileRequest& request) {
  // Reading /etc/passwd may take a fetch from the store.
  const Account account =
      request.user == "root" ? Account() : find_account(open_path("/", O_PATH).get(), request.user);
  try {
    const bool is_users = make_directories(request.path) || request.hands_over;
    if (is_users && ::chown(request.path.c_str(), account.uid, account.gid) < 0) {
      throw file_error("hand over " + quote(request.path));
    }
  } catch (const Error& error) {
    throw Error(Code::bad_workdir, error.what(), error.os_error());
  }
}

// Root's rights, but what it makes is the user's from the start. A chown could be led to another file.
void make_as(const std::string& user) {
  const Account account = find_account(open_path("/", O_PATH).get(), user);
  become("root");
  ::setfsgid(account.gid);
  ::setfsuid(account.uid);
  hold_only(kCommandCapabilities | kShieldCapability);
  forbid_tracing();
}

void dispatch(int socket, Type type, const wire::FileRequest& request) {
  switch (type) {
    case Type::read_tree:
      return read_tree(socket, request.path);
    case Type::list_dir:
      return list_dir(socket, request.path);
    case Type::change_file:
      return wire::send(socket, Type::done, change_file(request) ? "changed" : "");
    case Type::read_file:
      read_file(socket, request);
      break;
    case Type::write_file:
      write_file(socket, request);
      break;
    case Type::write_tree:
      write_tree(socket, request);
      break;
    case Type::stat:
      stat_path(socket, request.path);
      break;
    case Type::prepare:
      prepare(request);
      break;
    default:
      throw Error(Code::unsupported, "this sandbox was started by an older dsec, which lacks that call");
  }
  wire::send(socket, Type::done);
}

}  // namespace

void serve_file_call(int socket, Type type, const wire::FileRequest& request) {
  if (type != Type::prepare && request.hands_over) make_as(request.user);
  if (type != Type::prepare && !request.hands_over) become(request.user);
  try {
    dispatch(socket, type, request);
  } catch (const Error& error) {
    // The disk never turns read-only by the sandbox's doing.
    const int reason = error.os_error();
    const bool is_full = reason == ENOSPC || reason == EDQUOT;
    if (reason != EROFS && (!is_full || request.has_disk_limit)) throw;
    if (!is_on_disk(request.path)) throw;
    throw Error(reason == EROFS ? Code::internal : Code::disk_full,
                std::string(error.what()) + (has_own_kernel() ? "" : " on the node"), reason);
  }
}

}  // namespace dsec::agent
