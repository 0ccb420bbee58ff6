#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "base/error.h"
#include "base/files.h"

namespace dsec::test {

// A directory that goes away with all that it holds.
class Scratch {
 public:
  Scratch() {
    if (::mkdtemp(path_.data()) == nullptr) throw system_error("make a scratch directory");
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (mounted_) ::umount2(path_.c_str(), MNT_DETACH);
    remove_tree_at(AT_FDCWD, path_);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  // Needs can_mount().
  void mount_tmpfs(const std::string& options) {
    check(::mount("scratch", path_.c_str(), "tmpfs", 0, options.c_str()), "mount a tmpfs");
    mounted_ = true;
  }

  void sh(const std::string& script) const {
    if (std::system(("set -e; umask 022; cd '" + path_ + "'; " + script).c_str()) != 0) {
      throw Error(Code::internal, "failed: " + script);
    }
  }

  std::string read(const std::string& name) const { return read_file_at(AT_FDCWD, *this / name); }

 private:
  std::string path_ = testing::TempDir() + "dsec-test-XXXXXX";
  bool mounted_ = false;
};

// Moves this thread into a mount namespace of its own, if it may.
inline bool can_mount() {
  return ::unshare(CLONE_NEWNS) == 0 && ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

inline bool has_program(const std::string& name) {
  return std::system(("command -v " + name + " >/dev/null").c_str()) == 0;
}

// Gives up root, and so the right to ignore modes, until the end of the scope.
class Unprivileged {
 public:
  explicit Unprivileged(const Scratch& home) {
    constexpr uid_t kNobody = 65534;
    if (user_ != 0) return;
    home.sh("chown -hR 65534 .");
    check(::seteuid(kNobody), "give up root");
  }
  Unprivileged(const Unprivileged&) = delete;
  Unprivileged& operator=(const Unprivileged&) = delete;
  ~Unprivileged() { EXPECT_EQ(::seteuid(user_), 0); }

 private:
  uid_t user_ = ::geteuid();
};

}  // namespace dsec::test
