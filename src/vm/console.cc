#include "vm/console.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>
#include <tuple>

#include "base/sockets.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::vm {

constexpr size_t kKeptBytes = 64 * kKiB;
constexpr size_t kShownLines = 12;
constexpr size_t kShownColumns = 160;

Console::Console() {
  std::tie(ours_, theirs_) = make_stream_pair();
  set_nonblocking(fd(), true);
}

std::string_view Console::bytes() const {
  return std::string_view(bytes_).substr(bytes_.size() - std::min(bytes_.size(), kKeptBytes));
}

void Console::drain() {
  // It comes byte by byte, and the keeper's CPU is not the sandbox's to spend.
  std::this_thread::sleep_until(drained_at_ + std::chrono::milliseconds(2));
  drained_at_ = std::chrono::steady_clock::now();
  std::array<char, 4 * kKiB> buffer;
  ssize_t count = 0;
  for (size_t total = 0; total < kKeptBytes && (count = ::read(fd(), buffer.data(), buffer.size())) > 0;
       total += count)
    bytes_.append(buffer.data(), count);
  if (bytes_.size() > 2 * kKeptBytes) bytes_.erase(0, bytes_.size() - kKeptBytes);
}

// Firmware draws its lines with these. One ends at its first letter.
static std::string without_escapes(std::string_view text) {
  std::string plain;
  for (size_t at = 0; (at = text.find("\x1b[")) != std::string_view::npos;) {
    plain += text.substr(0, at);
    text.remove_prefix(std::min(text.find_first_not_of("0123456789;=?", at + 2), text.size() - 1) + 1);
  }
  return plain += text;
}

std::string last_lines(std::string_view console) {
  const std::string plain = without_escapes(console);
  std::vector<std::string_view> lines = split(plain, '\n');
  std::erase_if(lines, [](std::string_view line) { return trim(line).empty(); });
  std::string text;
  std::vector<std::string_view> unseen{"Oops", "RIP: 0010", "Kernel panic"};
  for (size_t index = 0; index < lines.size(); ++index) {
    const bool is_telling = std::erase_if(unseen, [&](std::string_view mark) {
                              return lines[index].find(mark) != std::string_view::npos;
                            }) > 0;
    if (index + kShownLines < lines.size() && !is_telling) continue;
    std::string line(trim(lines[index]).substr(0, kShownColumns));
    std::ranges::replace_if(line, [](char byte) { return byte < ' ' || byte > '~'; }, '?');
    text += "\n  " + line;
  }
  return text.empty() ? "; its console is empty" : "; its console ends with:" + text;
}

}  // namespace dsec::vm
