#include "web/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <memory>

namespace dsec::web {

std::optional<Url> parse_url(const std::string& text, const std::string& base) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* found = nullptr;
    curl_url_get(url.get(), which, &found, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owned(found, curl_free);
    return std::string(found != nullptr ? found : "");
  };
  if (!base.empty()) curl_url_set(url.get(), CURLUPART_URL, base.c_str(), 0);
  if (text.empty() || text.find('\0') != std::string::npos ||
      curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK)
    return std::nullopt;
  const std::string scheme = part(CURLUPART_SCHEME);
  const std::string port = part(CURLUPART_PORT);
  if (scheme != "http" && scheme != "https") return std::nullopt;
  return Url{.text = part(CURLUPART_URL),
             .host = boost::algorithm::to_lower_copy(part(CURLUPART_HOST)) + (port.empty() ? "" : ":" + port),
             .is_https = scheme == "https"};
}

bool is_loopback(std::string_view host) {
  if (host.starts_with("[::1]")) return true;
  const std::string name(host.substr(0, host.find(':')));
  in_addr address{};
  return name == "localhost" ||
         (::inet_pton(AF_INET, name.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

}  // namespace dsec::web
