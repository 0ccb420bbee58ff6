#include "logins/logins.h"

#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/json/stream_parser.hpp>
#include <cstdlib>

#include "base/base64.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "logins/helper.h"

namespace dsec::logins {
namespace {

namespace json = boost::json;

constexpr size_t kMaxFileBytes = 4 * kMiB;
constexpr size_t kMaxRegistryBytes = 512;
constexpr std::string_view kHubServer = "https://index.docker.io/v1/";  // Where `docker login` files it.

Error broken(const std::string& why) { return {Code::invalid_argument, why}; }

// Keys may be URLs.
std::string host_of(std::string_view key) {
  if (const size_t scheme = key.find("://"); scheme != std::string_view::npos) key.remove_prefix(scheme + 3);
  return canonical_registry(key.substr(0, key.find('/')));
}

json::object parse_object(std::string_view text) {
  text = without_bom(text);
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) return {};
  json::stream_parser parser;
  json::error_code error;
  const size_t parsed = parser.write(text, error);
  if (!error) parser.finish(error);
  if (error) {
    throw broken("bad JSON on line " + std::to_string(1 + std::ranges::count(text.substr(0, parsed), '\n')));
  }
  json::value value = parser.release();
  if (!value.is_object()) throw broken("not a JSON object");
  return std::move(value.as_object());
}

// Go, which Docker and its helpers are written in, matches members in either case, and skips a null.
const json::value* member(const json::object& object, std::string_view name) {
  for (const auto& [key, value] : object) {
    if (!value.is_null() && boost::iequals(key, name)) return &value;
  }
  return nullptr;
}

std::string text_at(const json::object& object, const std::string& name) {
  const json::value* value = member(object, name);
  if (value != nullptr && !value->is_string()) throw broken(name + " must be a string");
  return value == nullptr ? "" : std::string(value->as_string());
}

// The entry of `table` for the host. One under the bare name beats one under a URL.
const json::value* entry_for(const json::object& config, const std::string& table, const std::string& host,
                             std::string_view server) {
  const json::value* entries = member(config, table);
  if (entries == nullptr) return nullptr;
  if (!entries->is_object()) throw broken(table + " must be an object");
  if (const json::value* exact = member(entries->as_object(), server)) return exact;
  for (const auto& [key, entry] : entries->as_object()) {
    if (!entry.is_null() && host_of(key) == host) return &entry;
  }
  return nullptr;
}

Credentials from_entry(const json::value& value) {
  if (!value.is_object()) throw broken("each entry of auths must be an object");
  const json::object& entry = value.as_object();
  Credentials found{text_at(entry, "username"), text_at(entry, "password"), text_at(entry, "identitytoken")};
  const std::optional<std::string> decoded = from_base64(text_at(entry, "auth"));
  if (!decoded) throw broken("auth is not base64");
  if (const std::string& pair = *decoded; !pair.empty()) {
    const size_t colon = pair.find(':');
    if (colon == std::string::npos) throw broken("auth is not USER:PASSWORD in base64");
    found.username = pair.substr(0, colon);
    found.password = pair.substr(colon + 1);
  }
  return found;
}

Credentials from_helper(const std::string& name, std::string_view server) {
  const auto printed = ask_helper(name, server);
  if (!printed) return {};
  try {
    const json::object answer = parse_object(*printed);
    const std::string username = text_at(answer, "Username");
    const std::string secret = text_at(answer, "Secret");
    return username == "<token>" ? Credentials{.identity_token = secret} : Credentials{username, secret};
  } catch (const Error& error) {
    throw error.within("the answer of " + quote("docker-credential-" + name));
  }
}

Credentials from_config(const json::object& config, const std::string& host) {
  const std::string_view server = host == kDockerHub ? kHubServer : host;
  const json::value* own = entry_for(config, "credHelpers", host, server);
  if (own != nullptr && !own->is_string()) throw broken("each entry of credHelpers must be a string");
  const std::string helper = own != nullptr ? std::string(own->as_string()) : text_at(config, "credsStore");
  if (!helper.empty()) return from_helper(helper, server);
  const json::value* entry = entry_for(config, "auths", host, server);
  return entry == nullptr ? Credentials{} : from_entry(*entry);
}

std::string read_config(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return {};
  check(file.get(), "open");
  std::string text;
  std::array<char, 4096> buffer;
  while (const size_t count = read_some(file.get(), buffer)) {
    if (text.append(buffer.data(), count).size() > kMaxFileBytes) throw broken("larger than 4 MiB");
  }
  return text;
}

}  // namespace

std::string canonical_registry(std::string_view registry) {
  const std::string host = boost::to_lower_copy(std::string(registry));
  const bool is_hub =
      host == "index.docker.io" || host == "registry-1.docker.io" || host == "registry.hub.docker.com";
  return is_hub ? std::string(kDockerHub) : host;
}

std::string docker_config_path() {
  if (const char* own = std::getenv("DOCKER_CONFIG"); own != nullptr && *own != '\0') {
    return own + std::string("/config.json");
  }
  const char* home = std::getenv("HOME");
  passwd entry{};
  std::array<char, 4096> room;
  if (home == nullptr || *home == '\0') {  // systemd sets none for a service of root's.
    passwd* found = nullptr;
    ::getpwuid_r(::geteuid(), &entry, room.data(), room.size(), &found);
    home = found == nullptr ? "" : found->pw_dir;
  }
  return home + std::string("/.docker/config.json");
}

std::optional<Credentials> find(std::string_view registry, const std::string& config_path) {
  if (registry.size() > kMaxRegistryBytes)
    throw broken("the registry's name is too long: " + quote(registry));
  try {
    const Credentials found = from_config(parse_object(read_config(config_path)), host_of(registry));
    return found == Credentials{} ? std::nullopt : std::optional(found);
  } catch (const Error& error) {
    throw broken("the credentials for " + quote(registry) + " in " + config_path + ": " + error.what());
  }
}

}  // namespace dsec::logins
