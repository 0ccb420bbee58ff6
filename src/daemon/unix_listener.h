#pragma once

#include <string>

#include "base/fd.h"

namespace dsec::daemon {

// A listening socket that only root and the group `dsec` may open. Its name is removed with this object.
class UnixListener {
 public:
  explicit UnixListener(std::string path);
  UnixListener(const UnixListener&) = delete;
  UnixListener& operator=(const UnixListener&) = delete;
  ~UnixListener();

  int socket() const { return socket_.get(); }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Fd socket_;
};

}  // namespace dsec::daemon
