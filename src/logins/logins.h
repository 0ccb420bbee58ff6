#pragma once

#include <optional>
#include <string>
#include <string_view>

// What `docker login` has left for a registry.
namespace dsec::logins {

// A user name with its password, or else a token.
struct Credentials {
  std::string username;
  std::string password;
  std::string identity_token;  // An OAuth 2 refresh token, to trade for access tokens.

  bool operator==(const Credentials&) const = default;
};

inline constexpr std::string_view kDockerHub = "docker.io";

// In lower case, and with one name for all of Docker Hub's.
std::string canonical_registry(std::string_view registry);

// config.json in $DOCKER_CONFIG, or else in ~/.docker.
std::string docker_config_path();

// The credentials for `registry`, a host with its port if it has one. Any of Docker Hub's names will do.
// Null if there are none, or no file. Reads the file anew, and may wait a minute for a credential helper.
// Safe across threads. A broken file or helper is Code::invalid_argument, with no secret in its message.
std::optional<Credentials> find(std::string_view registry,
                                const std::string& config_path = docker_config_path());

}  // namespace dsec::logins
