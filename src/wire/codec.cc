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

void Writer::put(const std::vector<std::string>& list) {
  put_word(list.size());
  for (const std::string& text : list) put(text);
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

void Reader::get(std::vector<std::string>& list) {
  // No reserve: the count is the peer's word, and running out of bytes is what bounds it.
  for (uint64_t left = get_word(); left > 0; --left) get(list.emplace_back());
}

}  // namespace dsec::wire
