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

std::string shell_greeting() {
  return "__dsec_status() { return \"$1\"; }; trap '\\set +e; \\trap - INT; \\command kill -s INT $$' " +
         std::to_string(kShellAbortSignal) + "\n";
}

std::string shell_script(uint64_t serial, std::string_view command, int last_status) {
  // Shells let the end of their input close a here-document. In braces, an open one is a syntax error.
  const bool may_be_open = command.find("<<") != std::string_view::npos;
  const std::string restore_status = "__dsec_status " + std::to_string(last_status) + " && :; ";
  const std::string text =
      may_be_open ? ("{ " + restore_status).append(command) + "\n\n}" : " " + std::string(command);
  static_assert(kShellOutputFd == 8 && kShellErrorFd == 9);
  return report(serial, "") + "; " + restore_status + "\\eval " + as_word(text) + " <&2 >&8 2>&9 8>&- 9>&-\n";
}

// A `set -e` left on would end the shell at some later, innocent failure.
std::string shell_probe(uint64_t serial) { return "\n" + report(serial, " $?") + "; \\set +e\n"; }

std::optional<ShellReport> parse_shell_report(std::string_view line) {
  const auto words = split(line, ' ');
  const auto serial = parse_number<uint64_t>(words.front());
  const auto status = parse_number<uint8_t>(words.back());
  if (serial && words.size() == 1) return ShellReport{*serial};
  if (serial && words.size() == 2 && status) return ShellReport{*serial, *status};
  return std::nullopt;
}

}  // namespace dsec::agent
