#pragma once

#include <boost/json/fwd.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Text for people. Nothing that these return can steer a terminal.
namespace dsec::cli {

// Escapes control characters, marks that reorder text, and bytes that are not UTF-8.
std::string printable(std::string_view text);

using Row = std::vector<std::string>;
std::string format_table(const std::vector<Row>& rows);
// For a table in parts. `widths` are those of the columns so far, and only grow.
std::string format_table(const std::vector<Row>& rows, std::vector<size_t>& widths);

std::string format_json(const boost::json::value& value);  // Indented, with a last newline.
std::string format_bytes(uint64_t bytes);                  // "1.5 MiB"
std::string format_age(double unix_seconds);               // "3m ago"

}  // namespace dsec::cli
