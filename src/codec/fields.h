#pragma once

#include <boost/json/object.hpp>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::codec {

// Reads a request's JSON object field by field. A wrong type is an error that names the field, and so
// is a field that nobody asked for. Null counts as left out.
class Fields {
 public:
  explicit Fields(std::string_view text);
  Fields(boost::json::value value, std::string_view name);

  // Leaves `value` as it is when the field is left out.
  template <typename Value>
  void take(std::string_view name, Value& value) {
    if (const auto* given = find(name)) convert(name, *given, value);
  }

  void require(std::string_view name, std::string& value);

  void take_secret(std::string_view name, std::map<std::string, std::string>& value);  // No error shows it.

  // As it is, for one whose value no error may show. Null when it is left out.
  const boost::json::value* find(std::string_view name);

  void require_no_others() const;

 private:
  using Json = boost::json::value;

  static void convert(std::string_view name, const Json& given, std::string& value);
  static void convert(std::string_view name, const Json& given, int64_t& value);
  static void convert(std::string_view name, const Json& given, bool& value);
  static void convert(std::string_view name, const Json& given, double& value);
  static void convert(std::string_view name, const Json& given, std::vector<std::string>& value);
  static void convert(std::string_view name, const Json& given, std::map<std::string, std::string>& value);
  static void convert(std::string_view name, const Json& given, std::map<std::string, bool>& value);
  static void convert(std::string_view name, const Json& given,
                      std::vector<std::pair<std::string, std::string>>& value);
  template <typename Value>
  static void convert(std::string_view name, const Json& given, std::optional<Value>& value) {
    convert(name, given, value.emplace());
  }

  boost::json::object object_;
  std::vector<std::string_view> known_;
};

}  // namespace dsec::codec
