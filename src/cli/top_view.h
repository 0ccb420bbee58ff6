#pragma once

#include <boost/json/value.hpp>
#include <string>

// What `dsec top` shows.
namespace dsec::cli {

struct TopSample {
  boost::json::value status;  // Null without the right to it.
  boost::json::value live;    // The answers of two searches.
  boost::json::value failed;
};

// Rates go by the time between the two.
std::string format_top(const TopSample& before, const TopSample& now, size_t most_nodes);

// At most so many lines of so many characters.
std::string fit_to_screen(std::string_view text, size_t rows, size_t columns);

}  // namespace dsec::cli
