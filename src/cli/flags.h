#pragma once

#include <CLI/App.hpp>
#include <charconv>
#include <cmath>

#include "cli/commands.h"

// The kinds of flags, and the groups of them that several commands take.
namespace dsec::cli {

using Words = std::vector<std::string>;

// CLI11 takes an empty word for no value, 010 for eight and "nan" for a number, so these convert for it.
CLI::Option* add_text(CLI::App& app, const char* flag, const char* type, std::optional<std::string>& value,
                      const char* help);

template <typename Number>
void add_number(CLI::App& app, const char* flag, const char* type, std::optional<Number>& value,
                const char* help) {
  const auto set = [&value](const CLI::results_t& words) {
    const std::string_view word = words.back();
    const auto [end, failure] = std::from_chars(word.begin(), word.end(), value.emplace());
    return failure == std::errc() && end == word.end() && std::isfinite(*value);
  };
  app.add_option(flag, set, help)->type_name(type);
}

CLI::Option* add_size(CLI::App& app, const char* flag, std::optional<int64_t>& mebibytes, const char* help);
void add_repeated(CLI::App& app, const char* flag, const char* type, Words& values, const char* help);

void add_list_flags(CLI::App& app, ListOptions& list);
void add_context_flags(CLI::App& app, Context& context);
void add_network_flags(CLI::App& app, NetworkRules& rules);
void add_image_flags(CLI::App& app, SandboxOptions& sandbox);
void add_limit_flags(CLI::App& app, SandboxOptions& sandbox);
void add_sandbox_flags(CLI::App& app, SandboxOptions& sandbox);
void add_command_flags(CLI::App& app, ExecOptions& exec);
void add_detach_keys(CLI::App& app, std::string& keys);

// Cuts the command to run off the end of the words of `run` or `exec`. It starts after "--", or else at
// the second word that is no flag, so that its own flags are never taken for ours.
Words take_command(Words& words, const CLI::App& app);

}  // namespace dsec::cli
