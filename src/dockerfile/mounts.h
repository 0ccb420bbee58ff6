#pragma once

#include <map>
#include <string>
#include <string_view>

namespace dsec::dockerfile {

// The value of RUN's --mount.
struct Mount {
  enum class Type { bind, cache, secret, tmpfs };

  Type type = Type::bind;
  std::map<std::string, std::string> options;  // By their main names, with variables still in them.
};

// Throws Code::invalid_dockerfile, also for what is not supported.
Mount parse_mount(std::string_view text);

}  // namespace dsec::dockerfile
