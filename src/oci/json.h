#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace boost::json {
class value;
}

namespace dsec::oci {

// A part of a JSON document, read as Go reads it: a name matches in either case, and what is null or
// absent is empty. A part of the wrong kind is Code::invalid_image, with its place in the message.
class Json {
 public:
  static Json parse(std::string_view text, const std::string& what);

  explicit operator bool() const { return value_ != nullptr; }
  Json operator[](std::string_view name) const;

  std::string text() const;  // With U+FFFD for what is not UTF-8.
  uint64_t count() const;
  std::vector<Json> items() const;
  std::vector<Json> members() const;
  const boost::json::value* value() const { return value_.get(); }
  std::vector<std::string> texts() const;  // A lone string is a list of one.

 private:
  Json(const Json& parent, const boost::json::value* value, std::string_view name);
  Json() = default;
  [[noreturn]] void refuse(std::string_view kind) const;

  std::shared_ptr<const boost::json::value> value_;
  std::string place_;
};

}  // namespace dsec::oci
