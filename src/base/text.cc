#include "base/text.h"

#include <sys/random.h>

#include "base/error.h"

namespace dsec {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    pieces.push_back(text.substr(0, end));
  }
  pieces.push_back(text);
  return pieces;
}

std::string_view trim(std::string_view text) {
  constexpr const char* kSpace = " \t\r\n\v\f";
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  return text.substr(text.empty() ? 0 : text.find_first_not_of(kSpace));
}

std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex.append({kDigits[byte >> 4], kDigits[byte & 0xf]});
  return hex;
}

std::string random_hex(size_t bytes) {
  std::string random(bytes, '\0');
  check(::getrandom(random.data(), random.size(), 0), "get random bytes");
  return to_hex(random);
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 300;
  std::string result = "'";
  for (const char character : text.substr(0, kLongest)) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f) {
      result += "\\x" + to_hex({&character, 1});
    } else {
      result += character;
    }
  }
  return result + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace dsec
