#include "oci/line.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "oci/json.h"
#include "web/backoff.h"

namespace dsec::oci {
namespace {

constexpr int kMostRedirects = 10;
constexpr double kLongestStall = 30;
constexpr double kLongestConnect = 10;
constexpr double kUsualHold = 0.5;  // After a 429 that names no time.

bool is_redirect(int status) { return (status >= 301 && status <= 303) || status == 307 || status == 308; }

// Registries and token servers explain themselves in JSON. Any other body is only noise.
std::string explanation_in(web::Response& response) {
  try {
    const Json json = Json::parse(response.text(64 * kKiB), "the answer");
    const std::vector<Json> errors = json["errors"].items();
    const std::string text = errors.empty() ? json["details"].text() : errors[0]["message"].text();
    return text.empty() ? "" : ", " + quote(text);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

// A registry on the internet is not trusted to point at this machine's own services.
bool Line::is_lax(const std::string& host) const {
  const Settings& settings = context_.settings;
  const bool is_from_inside = web::is_loopback(registry_) || settings.is_insecure(registry_);
  if (settings.is_insecure(host))
    return is_from_inside || context_.request.is_the_roots() || settings.is_lent(host);
  return is_from_inside && web::is_loopback(host);
}

Answer Line::send_once(const web::Url& url, web::Request request) const {
  const Settings& settings = context_.settings;
  if (!url.is_https && !is_lax(url.host)) {
    throw Error(
        Code::registry_unavailable,
        fmt::format("{} points to {} by plain http, and [images] insecure_registries doesn't list that",
                    registry_, url.host));
  }
  request.url = url.text;
  request.ca_file = settings.ca_file;
  request.verifies_certificate = !is_lax(url.host);
  request.heeds_proxies = !web::is_loopback(url.host);
  request.stall_seconds = std::min(kLongestStall, settings.patience / 2);
  request.connect_seconds = std::min(kLongestConnect, settings.patience / 2);
  request.check = [&job = context_.job] { job.check(); };
  Answer answer{context_.client.send(std::move(request))};
  if (answer.status() / 100 == 2) return answer;

  answer.complaint =
      fmt::format("{} answered {}{}", url.host, answer.status(), explanation_in(answer.response));
  if (!web::is_transient(answer.status())) return answer;
  const std::optional<double> wait = answer.response.retry_after();
  if (wait || answer.status() == 429)
    context_.cooldowns.hold(registry_, wait.value_or(kUsualHold), settings.patience);
  throw Busy(answer.complaint + (answer.status() == 429 ? " (its rate limit)" : "") +
             (wait ? fmt::format(", and asks for a wait of {:.0f} s", *wait) : ""));
}

Answer Line::send(const web::Url& url, web::Request request, const std::string& authorization) const {
  web::Url at = url;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    const bool is_elsewhere = !at.has_origin_of(url);
    if (is_elsewhere && request.method == "POST") {
      throw Error(Code::registry_unavailable, fmt::format("{} redirects a login to {}", url.host, at.host));
    }
    web::Request sent = request;
    if (!is_elsewhere && !authorization.empty()) sent.headers.push_back({"Authorization", authorization});
    Answer answer = send_once(at, std::move(sent));
    answer.is_from_elsewhere = is_elsewhere;
    if (!is_redirect(answer.status())) return answer;
    const std::optional<web::Url> next =
        web::parse_url(answer.response.header("Location").value_or(""), at.text);
    if (!next) throw Error(Code::registry_unavailable, at.host + " redirects to no valid URL");
    at = *next;
  }
  throw Error(Code::registry_unavailable,
              fmt::format("{} redirects more than {} times", url.host, kMostRedirects));
}

}  // namespace dsec::oci
