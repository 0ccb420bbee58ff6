#include "oci/login.h"

#include <algorithm>
#include <future>
#include <thread>

#include "base/text.h"
#include "base/units.h"
#include "codec/base64.h"
#include "oci/json.h"
#include "oci/names.h"

namespace dsec::oci {
namespace {

using namespace std::chrono_literals;

// A credential helper may take a minute, which a node that is stopping must not wait for.
std::optional<Credentials> node_credentials(const std::string& registry, const Context& context) {
  std::string path = context.settings.docker_config;
  if (path.empty()) path = logins::docker_config_path();
  if (!path.ends_with(".json")) path += "/config.json";
  std::packaged_task<std::optional<Credentials>()> search(
      [registry, path] { return logins::find(registry, path); });
  auto found = search.get_future();
  std::thread(std::move(search)).detach();
  while (found.wait_for(100ms) != std::future_status::ready) context.job.check();
  return found.get();
}

std::string token_in(web::Response& response, const std::string& host) {
  try {
    const Json json = Json::parse(response.text(kMiB), "the answer");
    std::string token = json["token"].text();
    if (token.empty()) token = json["access_token"].text();
    if (!token.empty() && std::ranges::all_of(token, [](char c) { return c > ' '; })) return token;
  } catch (const Error& error) {
    if (error.fault() == Fault::platform) throw;
  }
  throw Error(Code::registry_unavailable, "the answer of the token server " + host + " holds no token");
}

}  // namespace

std::string Login::authorization() {
  const std::lock_guard lock(mutex_);
  return authorization_;
}

void Login::find_credentials() {
  for (const auto& [registry, credentials] : line_.context().request.credentials) {
    if (canonical_registry(registry) != line_.registry()) continue;
    credentials_ = credentials;
    whose_ = "the caller's login";
    return;
  }
  const PullRequest& request = line_.context().request;
  if (!request.is_the_roots() && (request.is_push || !line_.context().settings.is_lent(line_.registry()))) {
    whose_ =
        "no login; the image may not exist, or may need the caller's, as the node's is not lent to this "
        "project";
    credentials_.emplace();
    return;
  }
  try {
    const std::optional<Credentials> found = node_credentials(line_.registry(), line_.context());
    whose_ = found ? "the node's login" : "no login; the image may not exist, or may need `docker login`";
    credentials_ = found.value_or(Credentials());
  } catch (const Error& error) {
    if (error.code() != Code::invalid_argument) throw;
    // A public image needs none.
    whose_ = std::string("no login, as the node can't read ") + error.what();
    credentials_.emplace();
    fault_ = Fault::platform;
  }
}

std::string Login::basic() const {
  if (credentials_->password.empty()) return {};
  return "Basic " + codec::to_base64(credentials_->username + ":" + credentials_->password);
}

std::string Login::fetch_token(const web::Url& registry) {
  auto& challenge = challenges_["bearer"];
  std::optional<web::Url> realm = web::parse_url(challenge["realm"]);
  if (!realm) throw Error(Code::registry_unavailable, registry.host + " names no valid token server");
  if (registry.is_https && !realm->is_https && *credentials_ != Credentials()) {
    throw Error(Code::registry_denied,
                registry.host + " wants its login sent to " + realm->host + " without TLS");
  }
  const std::string scope =
      challenge["scope"].empty() ? "repository:" + repository_ + ":pull" : challenge["scope"];
  std::string form =
      challenge["service"].empty() ? "" : "service=" + web::percent_encode(challenge["service"]) + "&";
  web::Request request;
  if (credentials_->identity_token.empty()) {
    for (const std::string_view each : split(scope, ' ')) form += "scope=" + web::percent_encode(each) + "&";
    form.pop_back();
    realm->text += (realm->text.find('?') == std::string::npos ? "?" : "&") + form;
  } else {
    form += "scope=" + web::percent_encode(scope) +
            "&client_id=dsec&grant_type=refresh_token&refresh_token=" +
            web::percent_encode(credentials_->identity_token);
    request = {.method = "POST",
               .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
               .body = std::string_view(form)};
  }
  const bool is_oauth = request.method == "POST";
  Answer answer = line_.send(*realm, std::move(request), is_oauth ? "" : basic());
  // OAuth 2 answers a bad grant with 400.
  if (answer.is_refusal() || (is_oauth && answer.status() == 400)) throw denial_locked(answer);
  if (answer.status() == 404) throw Error(Code::image_not_found, answer.complaint);
  if (answer.status() != 200) throw Error(Code::registry_unavailable, "no token: " + answer.complaint);
  return token_in(answer.response, realm->host);
}

// A token is used until it is refused. That needs no clock, and no trust in what its server says of its life.
bool Login::renew(const web::Url& registry, const Answer& refusal, const std::string& refused) {
  const std::lock_guard lock(mutex_);
  if (authorization_ != refused) return true;
  for (const std::string& header : refusal.response.headers("WWW-Authenticate"))
    parse_challenges(header, challenges_);
  if (!credentials_) find_credentials();
  if (challenges_.contains("bearer")) {
    authorization_ = "Bearer " + fetch_token(registry);
    return true;
  }
  authorization_ = basic();
  return authorization_ != refused;
}

Error Login::denial(const Answer& refusal) {
  const std::lock_guard lock(mutex_);
  return denial_locked(refusal);
}

Error Login::denial_locked(const Answer& refusal) const {
  return Error(Code::registry_denied, refusal.complaint + ", to " + whose_).blamed_on(fault_);
}

}  // namespace dsec::oci
