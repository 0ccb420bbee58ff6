#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace dsec::logins {

// Runs `docker-credential-NAME get` from PATH. Returns what it prints, or null if it doesn't know `server`.
std::optional<std::string> ask_helper(const std::string& name, std::string_view server,
                                      std::chrono::seconds patience = std::chrono::seconds(60));

}  // namespace dsec::logins
