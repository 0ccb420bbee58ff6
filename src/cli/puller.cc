#include "cli/puller.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "cli/console.h"
#include "cli/format.h"
#include "cli/image_lookup.h"
#include "cli/reconnect.h"
#include "logins/logins.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

// A helper takes a second or so to run, and what it gives may be good for only an hour.
constexpr std::chrono::minutes kLoginLifetime(5);

// The node speaks at least every ten seconds.
constexpr std::chrono::seconds kLongestSilence(60);

// Null if a pull would not let the creation succeed, which then says why.
std::optional<Location> locate_missing_base(const Client& client, const SandboxOptions& sandbox) {
  const auto is_missing = [&](const std::string& reference) {
    return find_image(client, reference).is_null();
  };
  if (sandbox.image.find("::") < sandbox.image.find('[')) return std::nullopt;  // It names a project.
  try {
    if (!is_missing(sandbox.image) || (sandbox.workspace && is_missing(*sandbox.workspace)) ||
        std::ranges::any_of(sandbox.toolkits, is_missing)) {
      return std::nullopt;
    }
    return locate(client, sandbox.image);
  } catch (const Error& error) {
    if (error.code() != Code::route_not_found && error.code() != Code::permission_denied) throw;
    return std::nullopt;  // The node is too old to pull, or the token may not.
  }
}

}  // namespace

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
  if (is_forced_) request["force"] = true;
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

void pull_if_missing(const Client& client, const SandboxOptions& sandbox) {
  const std::optional<Location> location = locate_missing_base(client, sandbox);
  if (!location) return;
  StatusLine status;
  const auto show = [&](const PullProgress& progress) {
    status.show(describe_pull(location->name, progress));
  };
  show({});
  try {
    Puller(client, {}).pull(*location, show);
  } catch (const Error& error) {
    // As at a creation: Docker Hub denies what it lacks, and a short name may be a slip.
    if (error.code() != Code::registry_denied || sandbox.image.starts_with(location->registry)) throw;
    throw Error(Code::image_not_found, error.what()).within("there is no image " + quote(sandbox.image));
  }
}

}  // namespace dsec::cli
