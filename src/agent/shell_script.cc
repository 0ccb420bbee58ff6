#include "agent/shell_script.h"

#include "base/text.h"

namespace dsec::agent {
namespace {

std::string as_word(std::string_view text) {
  std::string word = "'";
  for (const char byte : text) byte == '\'' ? word.append("'\\''") : word.append(1, byte);
  return word + "'";
}

// The backslash and `command` get past an alias and a function of that name.
std::string report(uint64_t serial, std::string_view status) {
  return "\\command printf '\\n%s\\n' \"" + std::to_string(serial).append(status) + "\" >&0";
}

}  // namespace

// BusyBox takes a signal at its prompt for the end of its input.
std::string shell_greeting() {
  return "set -o ignoreeof; __dsec_status() { return \"$1\"; }; trap '\\set +e; \\trap - INT; \\command kill "
         "-s INT $$' " +
         std::to_string(kShellAbortSignal) + "\n";
}

std::string shell_script(uint64_t serial, std::string_view command, int last_status) {
  // Shells let the end of their input close a here-document. In braces, an open one is a syntax error.
  const bool may_be_open = command.find("<<") != std::string_view::npos;
  const std::string restore_status = "__dsec_status " + std::to_string(last_status) + " && :; ";
  const std::string text = may_be_open ? ("{ { " + restore_status + "} 2>&0\n").append(command) + "\n\n}"
                                       : " " + std::string(command);
  static_assert(kShellOutputFd == 8 && kShellErrorFd == 9);
  return report(serial, "") + "; " + restore_status + "\\eval " + as_word(text) + " <&2 >&8 2>&9 8>&- 9>&-\n";
}

// A `set -euo pipefail` left on would end the shell at some later, innocent failure; in BusyBox at the first
// builtin, which is blamed for a prompt that could not be written. After an unclosed `$(`, bash 5.2 corrupts
// its heap at the next quote that it reads, unless another syntax error resets its parser first.
std::string shell_probe(uint64_t serial) {
  return "\n__dsec_last=$? && :; case $- in *e*) \\set +eu; \\command set +o pipefail;; esac\n\\unset TMOUT; "
         "\\command eval \\) && :\n" +
         report(serial, " $__dsec_last") + "\n";
}

std::optional<ShellReport> parse_shell_report(std::string_view line) {
  const auto words = split(line, ' ');
  const auto serial = parse_number<uint64_t>(words.front());
  const auto status = parse_number<uint8_t>(words.back());
  if (serial && words.size() == 1) return ShellReport{*serial};
  if (serial && words.size() == 2 && status) return ShellReport{*serial, *status};
  return std::nullopt;
}

}  // namespace dsec::agent
