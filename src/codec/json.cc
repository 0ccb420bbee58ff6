#include "codec/json.h"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <cmath>
#include <map>

#include "base/text.h"
#include "codec/base64.h"

namespace dsec::codec {

namespace json = boost::json;

namespace {

void write_plainly(std::string& line, const json::value& value);

void write_plainly(std::string& line, std::string_view text) {
  const std::string quoted = json::serialize(text);
  for (std::string_view rest = quoted; !rest.empty();) {
    size_t taken = 1;
    if (rest[0] == '\xc2' && static_cast<unsigned char>(rest[1]) < 0xa0) {
      line += "\\u00" + to_hex(rest.substr(1, 1));
      taken = 2;
    } else if (rest[0] == '\xe2' && (rest.starts_with("\u2028") || rest.starts_with("\u2029"))) {
      line += rest.starts_with("\u2028") ? "\\u2028" : "\\u2029";
      taken = 3;
    } else {
      line += rest[0];
    }
    rest.remove_prefix(taken);
  }
}

void write_plainly(std::string& line, const json::object& object) {
  line += '{';
  for (const auto& field : object) {
    if (&field != object.begin()) line += ',';
    write_plainly(line, std::string_view(field.key()));
    write_plainly(line += ':', field.value());
  }
  line += '}';
}

void write_plainly(std::string& line, const json::value& value) {
  if (value.is_object()) return write_plainly(line, value.get_object());
  if (value.is_string()) return write_plainly(line, std::string_view(value.get_string()));
  if (!value.is_array()) {
    line += value.is_double() ? fmt::format("{}", value.get_double()) : json::serialize(value);
    return;
  }
  line += '[';
  for (const json::value& item : value.get_array()) {
    if (&item != value.get_array().begin()) line += ',';
    write_plainly(line, item);
  }
  line += ']';
}

}  // namespace

json::value as_text(std::string_view bytes) {
  return json::string(boost::nowide::utf::convert_string<char>(bytes.data(), bytes.data() + bytes.size()));
}

void put_bytes(json::object& object, const std::string& name, std::string_view bytes) {
  if (json::value text = as_text(bytes); text.get_string() == bytes) {
    object[name] = std::move(text);
  } else {
    object[name + "_base64"] = to_base64(bytes);
  }
}

std::string take_bytes(const json::object& object, const std::string& name) {
  const std::string coded = name + "_base64";
  if (!object.contains(coded)) return field_or<std::string>(object, name, {});
  return decode_base64(coded, field_or<std::string>(object, coded, {}));
}

json::object object_of(const Error& error) {
  json::object object{{"code", name_of(error.code())},
                      {"message", as_text(error.what())},
                      {"fault", name_of(error.fault())},
                      {"retryable", error.retryable()}};
  if (error.os_error() != 0) object["errno"] = error.os_error();
  if (error.screenshot() != nullptr) object["screenshot"] = to_base64(*error.screenshot());
  return object;
}

Error error_from(const json::value& stored) {
  const json::object& object = stored.as_object();
  const auto text = [&](const char* name) { return field_or<std::string>(object, name, {}); };
  const Error error(code_named(text("code")).value_or(Code::internal), text("message"),
                    field_or(object, "errno", 0));
  return error.blamed_on(fault_named(text("fault")).value_or(error.fault()));
}

std::string to_line(const json::object& object) {
  std::string line;
  write_plainly(line, object);
  return line += '\n';
}

std::string to_plain_json(const json::value& value) {
  std::string text;
  write_plainly(text, value);
  return text;
}

json::value without_infinities(json::value value) {
  if (value.is_double() && !std::isfinite(value.get_double())) return nullptr;
  if (json::array* const array = value.if_array()) {
    for (json::value& item : *array) item = without_infinities(std::move(item));
  } else if (json::object* const object = value.if_object()) {
    for (auto& field : *object) field.value() = without_infinities(std::move(field.value()));
  }
  return value;
}

std::string canonical(const json::value& value) {
  std::string text;
  if (const json::object* const object = value.if_object()) {
    std::map<std::string_view, const json::value*> sorted;
    for (const auto& field : *object) {
      if (!field.value().is_null()) sorted.emplace(field.key(), &field.value());
    }
    for (const auto& [name, field] : sorted) text += json::serialize(name) + ':' + canonical(*field) + ',';
    return '{' + text + '}';
  }
  if (const json::array* const array = value.if_array()) {
    for (const json::value& item : *array) text += canonical(item) + ',';
    return '[' + text + ']';
  }
  return json::serialize(value.is_number() ? json::value(value.to_number<double>()) : value);
}

}  // namespace dsec::codec
