#pragma once

#include <boost/json/object.hpp>
#include <optional>

#include "http/exchange.h"

// Reading what a foreign client sent, and values in its forms.
namespace dsec::foreign {

// Throws Code::invalid_argument, naming `what`. No text, and null, are an empty object.
boost::json::object parse_object(std::string_view text, std::string_view what);

std::optional<int64_t> number_in_query(const http::Request& request, std::string_view name);  // Or throws.
std::string text_at(const boost::json::value& object, std::string_view name);  // Empty unless it is a string.

// A platform's fault is marked, since no other protocol has a field for it.
std::string message_of(const Error& error);

std::string as_rfc_3339(double unix_seconds);

}  // namespace dsec::foreign
