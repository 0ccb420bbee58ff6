#pragma once

#include <optional>
#include <string>

namespace dsec {

// Unix seconds. Null unless it is a time in RFC 3339, with its zone.
std::optional<double> parse_moment(const std::string& text);

}  // namespace dsec
