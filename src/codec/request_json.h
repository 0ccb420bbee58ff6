#pragma once

#include <boost/json/value.hpp>
#include <string_view>

namespace dsec::codec {

struct JsonBounds {
  size_t values = 1'000'000;  // Parsed, a value of two bytes takes some fifty.
  size_t depth = 32;
};

// For a client's text, which `what` names. Throws Code::limit_exceeded past the most values, and
// Code::invalid_argument for all else.
boost::json::value parse_request_json(std::string_view text, std::string_view what = "the request",
                                      JsonBounds bounds = {});

}  // namespace dsec::codec
