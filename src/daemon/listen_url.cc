#include "daemon/listen_url.h"

#include <fmt/format.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/url/parse.hpp>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace dsec::daemon {

std::string ListenUrl::text() const {
  if (scheme == Scheme::local) return "unix://" + place;
  return fmt::format("{}://{}:{}", scheme == Scheme::https ? "https" : "http",
                     place.find(':') == std::string::npos ? place : "[" + place + "]", port);
}

ListenUrl parse_listen_url(std::string_view text) {
  const auto mistake = [text](std::string_view why) {
    return Error(Code::invalid_argument, fmt::format("can't listen on {}: {}", quote(text), why));
  };
  constexpr std::string_view kUnix = "unix://";
  if (boost::istarts_with(text, kUnix) && text.size() > kUnix.size()) {
    return {.place = std::filesystem::absolute(text.substr(kUnix.size()))};
  }
  const auto url = boost::urls::parse_uri(text);
  const auto scheme = url ? url->scheme_id() : boost::urls::scheme::none;
  if (scheme != boost::urls::scheme::http && scheme != boost::urls::scheme::https) {
    throw mistake(
        "the forms are unix:///PATH, http://HOST:PORT and https://HOST:PORT, with IPv6 in brackets");
  }
  if (url->host_address().empty())
    throw mistake("it needs a host, with IPv6 in brackets; 0.0.0.0 and [::] are every address");
  const auto port = parse_number<uint16_t>(url->port());
  if (!port) throw mistake("it needs a port from 0 to 65535");
  if (url->has_userinfo() || url->encoded_path().size() > 1 || url->has_query() || url->has_fragment()) {
    throw mistake("it may have only a host and a port");
  }
  return {.scheme = scheme == boost::urls::scheme::https ? ListenUrl::Scheme::https : ListenUrl::Scheme::http,
          .place = url->host_address(),
          .port = *port};
}

}  // namespace dsec::daemon
