#include "oci/json.h"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/json/parse.hpp>
#include <boost/nowide/utf/convert.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::oci {

namespace json = boost::json;

Json Json::parse(std::string_view text, const std::string& what) {
  text = without_bom(text);
  json::parse_options options;
  options.allow_invalid_utf8 = true;
  json::error_code error;
  Json whole;
  whole.value_ = std::make_shared<json::value>(json::parse(text, error, {}, options));
  whole.place_ = what;
  if (error) throw Error(Code::invalid_image, what + " is no JSON: " + error.message());
  return whole;
}

Json::Json(const Json& parent, const json::value* value, std::string_view name)
    : place_(parent.place_ + (name.empty() ? "" : ", ") + std::string(name)) {
  if (value != nullptr && !value->is_null()) value_ = {parent.value_, value};
}

void Json::refuse(std::string_view kind) const {
  throw Error(Code::invalid_image, place_ + " must be " + std::string(kind));
}

Json Json::operator[](std::string_view name) const {
  if (!value_) return {*this, nullptr, name};
  if (!value_->is_object()) refuse("an object");
  const json::value* found = nullptr;
  for (const auto& [key, value] : value_->get_object()) {
    if (boost::iequals(key, name)) found = &value;
  }
  return {*this, found, name};
}

std::string Json::text() const {
  if (!value_) return {};
  if (!value_->is_string()) refuse("a string");
  const json::string& bytes = value_->get_string();
  std::string text = boost::nowide::utf::convert_string<char>(bytes.begin(), bytes.end());
  if (text.find('\0') != std::string::npos) refuse("free of NUL");
  return text;
}

uint64_t Json::count() const {
  if (!value_) return 0;
  if (!value_->is_int64() || value_->get_int64() < 0) refuse("a whole number, and not negative");
  return value_->get_int64();
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (!value_) return items;
  if (!value_->is_array()) refuse("a list");
  for (const json::value& item : value_->get_array()) items.push_back({*this, &item, ""});
  return items;
}

std::vector<Json> Json::members() const {
  std::vector<Json> members;
  if (!value_) return members;
  if (!value_->is_object()) refuse("an object");
  for (const auto& member : value_->get_object()) members.push_back({*this, &member.value(), ""});
  return members;
}

std::vector<std::string> Json::texts() const {
  if (value_ && value_->is_string()) return {text()};
  std::vector<std::string> texts;
  for (const Json& item : items()) texts.push_back(item.text());
  return texts;
}

}  // namespace dsec::oci
