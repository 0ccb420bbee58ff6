#pragma once

#include <boost/json/parse_options.hpp>
#include <boost/json/value.hpp>
#include <boost/json/value_to.hpp>
#include <string>
#include <string_view>

#include "base/error.h"

// The forms that bytes and errors have in JSON, in replies and on the disk alike.
namespace dsec::codec {

// For what dsec has written around a request's values, which may be as deep as Boost allows by default.
inline constexpr boost::json::parse_options kDeepJson{.max_depth = 64};

// JSON holds only UTF-8; names in a sandbox can be any bytes.
boost::json::value as_text(std::string_view bytes);

// Exactly: as text under `name` if they are UTF-8, and else under NAME_base64.
void put_bytes(boost::json::object& object, const std::string& name, std::string_view bytes);
std::string take_bytes(const boost::json::object& object, const std::string& name);  // Empty with neither.

boost::json::object object_of(const Error& error);
Error error_from(const boost::json::value& stored);  // Without its screenshot.

// For people too: with no 8.64E4 for 86400, and no character that a terminal obeys, or that Python's
// splitlines() takes for a line's end.
std::string to_line(const boost::json::object& object);
std::string to_plain_json(const boost::json::value& value);  // The same with no newline.

// The same for values that differ only in the order of their fields, in fields that are null, or as 1
// and 1.0.
std::string canonical(const boost::json::value& value);

// Boost reads 1e999 as infinity, and writes that in a form which it can't read. So each becomes null.
boost::json::value without_infinities(boost::json::value value);

template <typename Value>
Value field_or(const boost::json::object& object, std::string_view name, Value otherwise) {
  const boost::json::value* const found = object.if_contains(name);
  return found == nullptr || found->is_null() ? otherwise : boost::json::value_to<Value>(*found);
}

}  // namespace dsec::codec
