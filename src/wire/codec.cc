#include "wire/codec.h"

#include <endian.h>

#include <cstring>

#include "base/error.h"

namespace dsec::wire {

void Writer::put_word(uint64_t word) {
  word = htole64(word);
  bytes_.append(reinterpret_cast<const char*>(&word), sizeof word);
}

void Writer::put(const std::string& text) {
  put_word(text.size());
  bytes_ += text;
}

std::string_view Reader::take(uint64_t count) {
  if (count > bytes_.size()) throw Error(Code::internal, "a message ends within a field");
  const std::string_view taken = bytes_.substr(0, count);
  bytes_.remove_prefix(count);
  return taken;
}

uint64_t Reader::get_word() {
  uint64_t word = 0;
  std::memcpy(&word, take(sizeof word).data(), sizeof word);
  return le64toh(word);
}

void Reader::get(std::string& text) { text = take(get_word()); }

}  // namespace dsec::wire
