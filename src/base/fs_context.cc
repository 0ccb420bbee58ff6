#include "base/fs_context.h"

#include <sys/mount.h>
#include <unistd.h>

#include <array>

namespace dsec {

FsContext::FsContext(std::string type)
    : type_(std::move(type)), context_(::fsopen(type_.c_str(), FSOPEN_CLOEXEC)) {
  if (context_) return;
  if (errno == ENODEV) throw Error(Code::missing_feature, "this kernel lacks the " + type_ + " file system");
  throw system_error("mount " + type_);
}

FsContext& FsContext::set(const char* key, const std::string& value) {
  if (::fsconfig(context_.get(), FSCONFIG_SET_STRING, key, value.c_str(), 0) < 0) throw failure();
  return *this;
}

FsContext& FsContext::flag(const char* key) {
  if (::fsconfig(context_.get(), FSCONFIG_SET_FLAG, key, nullptr, 0) < 0) throw failure();
  return *this;
}

Fd FsContext::mount(unsigned attributes) {
  if (::fsconfig(context_.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) < 0) throw failure();
  Fd mounted(::fsmount(context_.get(), FSMOUNT_CLOEXEC, attributes));
  if (!mounted) throw failure();
  return mounted;
}

Error FsContext::failure() const {
  const int reason = errno;
  std::string what = "mount " + type_;
  // Each read gives one message, behind a letter for its level and a space.
  std::array<char, 512> message;
  for (ssize_t size = 0; (size = ::read(context_.get(), message.data(), message.size())) > 2;) {
    what.append(": ").append(&message[2], size - 2);
  }
  std::erase(what, '\n');
  return system_error(what, reason);
}

}  // namespace dsec
