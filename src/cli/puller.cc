#include "cli/puller.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "cli/console.h"
#include "cli/format.h"
#include "cli/reconnect.h"
#include "logins/logins.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

// A helper takes a second or so to run, and what it gives may be good for only an hour.
constexpr std::chrono::minutes kLoginLifetime(5);

// The node speaks every ten seconds.
constexpr std::chrono::seconds kLongestSilence(60);

json::value read_credentials(const std::string& registry) {
  const auto found = logins::find(registry);
  if (!found) return nullptr;
  json::object credentials;
  credentials[registry] = {{"username", found->username},
                           {"password", found->password},
                           {"identity_token", found->identity_token}};
  json::error_code failure;
  json::parse(json::serialize(credentials), failure);
  if (failure) throw Error(Code::invalid_argument, "the credentials for " + registry + " are not UTF-8");
  return credentials;
}

PullProgress parse_progress(std::string_view line) {
  const json::value progress = json::parse(line);
  const auto count = [&](const char* key) { return progress.at(key).to_number<uint64_t>(); };
  return {count("bytes_done"), count("bytes_total"), count("layers_done"), count("layers_total")};
}

}  // namespace

std::string describe_pull(const std::string& name, const PullProgress& progress) {
  if (progress.layers_total == 0) return "Pulling " + name;
  return fmt::format("Pulling {} of {}, {} of {} layers: {}", format_bytes(progress.bytes_done),
                     format_bytes(progress.bytes_total), progress.layers_done, progress.layers_total, name);
}

json::value Puller::credentials_for(const std::string& registry) {
  const std::lock_guard lock(mutex_);
  Login& login = logins_[registry];
  if (std::chrono::steady_clock::now() >= login.expires) {
    try {
      login = {.credentials = read_credentials(registry)};
    } catch (const Error& error) {
      login.error = error;
    }
    login.expires = std::chrono::steady_clock::now() + kLoginLifetime;
  }
  if (login.error) throw Error(*login.error);
  return login.credentials;
}

json::value Puller::pull(const Location& location, const std::function<void(const PullProgress&)>& tell) {
  json::object request{{"image", location.name}, {"credentials", credentials_for(location.registry)}};
  if (platform_) request["platform"] = *platform_;
  json::value pulled;
  persist(client_, [&](bool) {
    Exchange exchange = client_.open({.method = "POST",
                                      .target = "/v1/pulls",
                                      .headers = {{"Content-Type", "application/json"}},
                                      .body = json::serialize(request),
                                      .patience = kLongestSilence});
    FrameReader frames(exchange);
    while (const auto frame = frames.next()) tell(parse_progress(frame->data));
    pulled = frames.ending();
  });
  return pulled;
}

json::value find_image(const Client& client, const std::string& reference) {
  try {
    return call_persistently(client, "GET", image_target(reference));
  } catch (const Error& error) {
    if (error.code() != Code::image_not_found) throw;
    return nullptr;
  }
}

void pull_if_missing(const Client& client, const std::string& reference) {
  std::optional<Location> location;
  try {
    if (find_image(client, reference).is_null()) location = locate(client, reference);
  } catch (const Error& error) {
    // The node may have the image at hand while its store is down, or be too old to pull.
    if (error.code() != Code::store_unavailable && error.code() != Code::route_not_found) throw;
  }
  if (!location) return;
  StatusLine status;
  status.show(describe_pull(location->name, {}));
  Puller(client, std::nullopt).pull(*location, [&](const PullProgress& progress) {
    status.show(describe_pull(location->name, progress));
  });
}

}  // namespace dsec::cli
