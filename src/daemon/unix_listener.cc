#include "daemon/unix_listener.h"

#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/sockets.h"

namespace dsec::daemon {
namespace {

void remove_stale_socket(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) < 0) return;
  if (!S_ISSOCK(status.st_mode)) throw Error(Code::invalid_argument, path + " exists, and is no socket");
  if (try_connect_unix(path) || errno != ECONNREFUSED) {
    throw Error(Code::invalid_argument, "another server is listening on " + path);
  }
  check(::unlink(path.c_str()), "remove " + path);
}

}  // namespace

UnixListener::UnixListener(std::string path) : path_(std::move(path)) {
  remove_stale_socket(path_);
  std::filesystem::create_directories(std::filesystem::path(path_).parent_path());
  socket_ = bind_unix(path_);
  // Nobody can connect before it listens, so there is no moment at which it is too open.
  const group* const clients = ::getgrnam("dsec");
  check(::chown(path_.c_str(), 0, clients != nullptr ? clients->gr_gid : 0), "set the owner of " + path_);
  check(::chmod(path_.c_str(), clients != nullptr ? 0660 : 0600), "set the mode of " + path_);
  // At once, or a second node would take it for stale. The kernel lowers this to net.core.somaxconn.
  constexpr int kBacklog = 65535;
  check(::listen(socket_.get(), kBacklog), "listen on " + path_);
}

UnixListener::~UnixListener() { ::unlink(path_.c_str()); }

}  // namespace dsec::daemon
