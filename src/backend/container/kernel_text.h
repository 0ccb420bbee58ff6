#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

namespace dsec::backend {

// The number after `key` in a text of many, such as memory.stat or /proc/meminfo. 0 if it is not there.
inline uint64_t field_of(const std::string& text, std::string_view key) {
  for (size_t at = 0; (at = text.find(key, at)) != std::string::npos; ++at) {
    const size_t end = at + key.size();
    if ((at == 0 || text[at - 1] == '\n') && (text[end] == ' ' || text[end] == ':'))
      return std::strtoull(&text[end + 1], nullptr, 10);
  }
  return 0;
}

}  // namespace dsec::backend
