#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/grant.h"

// The rules that hide a part of PyPI: "pypi:NAME" and "pypi:>DATE".
namespace dsec::net {

inline constexpr const char* kIndexHost = "pypi.internal";

// The subject of the rule's grant, or null if the key is of another kind. Throws Code::invalid_argument.
std::optional<std::string> parse_hiding(std::string_view key);

// As PEP 503 has it. Null unless it is a package's name.
std::optional<std::string> normal_package(std::string_view name);

// Unix seconds, from RFC 3339.
std::optional<int64_t> parse_second(const std::string& text);

// What some grants hide.
class Cutoff {
 public:
  explicit Cutoff(const std::vector<Grant>& grants);

  // These give the key of a rule that does, or null. With a date, a file of unknown age is hidden.
  const std::string* hides_package(const std::string& normal_name) const;
  const std::string* hides_upload(std::optional<int64_t> uploaded_at) const;

 private:
  std::vector<Grant> packages_;
  std::optional<std::pair<int64_t, std::string>> last_moment_;
};

}  // namespace dsec::net
