#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "wire/watching.h"

namespace dsec::agent {

// Gathers what happens in a directory, or in all below it. It follows no link there, and enters no mount.
// It changes the process's working directory.
class DirEvents {
 public:
  DirEvents(const std::string& path, bool is_recursive);

  int fd() const { return inotify_.get(); }
  void gather();  // When that is readable.

  bool has_news() const { return !events_.empty() || loss_; }

  // All up to now. If some were lost it throws instead, once.
  std::vector<wire::DirEvent> take();

 private:
  void watch(int directory, const std::string& name);
  void watch_tree(const std::string& top, bool tells_contents);
  void forget_tree(const std::string& top);
  void forget(int descriptor);
  void handle(int descriptor, uint32_t mask, const char* entry);
  void add(wire::DirEvent::Kind kind, const std::string& name);

  std::string path_;
  bool is_recursive_;
  Fd root_;
  Fd inotify_;
  std::map<int, std::string> directories_;  // By inotify's number. Each ends in a slash, but the root, "".
  size_t directory_bytes_ = 0;
  std::vector<wire::DirEvent> events_;
  size_t event_bytes_ = 0;
  std::optional<Error> loss_;
};

}  // namespace dsec::agent
