#include "http/exchange.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

namespace dsec::http {

std::optional<std::string> Request::query_value(std::string_view name) const {
  for (const auto& [given, value] : query) {
    if (given == name) return value;
  }
  return std::nullopt;
}

bool Request::has_path(std::string_view pattern) const {
  size_t begin = 0;
  for (const std::string& given : path) {
    if (begin > pattern.size()) return false;
    const std::string_view wanted = pattern.substr(begin, pattern.find('/', begin) - begin);
    if (wanted != "*" && wanted != given) return false;
    begin += wanted.size() + 1;
  }
  return begin > pattern.size();
}

const std::string* Request::segment_at_star(std::string_view pattern, size_t number) const {
  size_t at = pattern.find('*');
  for (; number > 0 && at != std::string_view::npos; --number) at = pattern.find('*', at + 1);
  return at == std::string_view::npos ? nullptr : &path.at(std::ranges::count(pattern.substr(0, at), '/'));
}

std::string Exchange::header(std::string_view name) const {
  for (auto& [given, value] : head().headers) {
    if (boost::iequals(given, name)) return std::move(value);
  }
  return {};
}

}  // namespace dsec::http
