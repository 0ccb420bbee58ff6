#include "api/mismatch.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace dsec::api {

Error no_route(const http::Request& request, const std::vector<std::string_view>& methods) {
  const std::string what =
      "no route for " + quote(fmt::format("{} /{}", request.method, fmt::join(request.path, "/")));
  if (methods.empty()) return {Code::route_not_found, what};
  return {Code::method_not_allowed, fmt::format("{}; that path takes {}", what, fmt::join(methods, ", "))};
}

void require_known_query(const http::Request& request, std::string_view known, bool takes_key) {
  for (const auto& [name, value] : request.query) {
    if (std::ranges::count(split(known, ' '), name) > 0 || (takes_key && name == "key")) continue;
    throw Error(Code::invalid_argument, "unknown query parameter " + quote(name));
  }
}

}  // namespace dsec::api
