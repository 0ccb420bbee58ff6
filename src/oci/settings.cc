#include "oci/settings.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "base/error.h"
#include "base/text.h"
#include "image/reference.h"
#include "oci/names.h"
#include "web/url.h"

namespace dsec::oci {

Mirror parse_mirror(std::string_view text) {
  std::string_view rest = text;
  Mirror mirror{.is_plain_http = boost::istarts_with(rest, "http://")};
  if (mirror.is_plain_http || boost::istarts_with(rest, "https://")) rest.remove_prefix(rest.find("://") + 3);
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const size_t slash = std::min(rest.find('/'), rest.size());
  mirror.registry = canonical_registry(rest.substr(0, slash));
  if (slash < rest.size()) mirror.prefix = std::string(rest.substr(slash + 1)) + "/";
  try {
    image::parse_reference(mirror.registry + "/" + mirror.prefix + "image");
  } catch (const Error&) {
    // It may hold a password.
    const bool has_login = text.find('@') != std::string_view::npos;
    throw Error(Code::invalid_argument, has_login ? "a registry's login belongs in Docker's config"
                                                  : "a registry is HOST[:PORT], not " + quote(text));
  }
  return mirror;
}

std::string parse_registry(std::string_view text) {
  const Mirror place = parse_mirror(text);
  if (place.prefix.empty()) return place.registry;
  throw Error(Code::invalid_argument, "a registry is HOST[:PORT], with no path, not " + quote(text));
}

void check_mirrors(const Settings& settings) {
  for (const auto& [registry, mirrors] : settings.mirrors) {
    for (const Mirror& mirror : mirrors) {
      if (mirror.is_plain_http && !web::is_loopback(mirror.registry) &&
          !settings.is_insecure(mirror.registry)) {
        throw Error(Code::invalid_argument, "to reach the mirror " + mirror.registry +
                                                " by plain http, list it in insecure_registries");
      }
    }
  }
}

bool Settings::is_lent(const std::string& registry) const {
  return std::ranges::count(lent_registries, registry) > 0;
}

bool Settings::is_insecure(const std::string& registry) const {
  return std::ranges::count(insecure_registries, registry) > 0;
}

}  // namespace dsec::oci
