#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

// A message is its fields in order: numbers as 8 little-endian bytes, strings, lists and other messages
// behind their length. A later version may only append fields. A reader skips those that it doesn't know, and
// leaves those that the writer didn't know at their defaults.
//
// A message type names its fields with `auto fields() { return std::tie(...); }`.
namespace dsec::wire {

template <typename T>
concept Scalar = std::integral<T> || std::is_enum_v<T>;

template <typename T>
concept Composite = requires(T message) { message.fields(); };

class Writer {
 public:
  void put(Scalar auto number) { put_word(static_cast<uint64_t>(number)); }
  void put(const std::string& text);
  template <typename Item>
  void put(const std::vector<Item>& list) {
    put_word(list.size());
    for (const Item& item : list) put(item);
  }
  template <Composite Part>
  void put(Part part);
  std::string take() { return std::move(bytes_); }

 private:
  void put_word(uint64_t word);
  std::string bytes_;
};

// Throws on a field that is cut short.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}
  bool at_end() const { return bytes_.empty(); }

  template <Scalar Number>
  void get(Number& number) {
    number = static_cast<Number>(get_word());
  }
  void get(std::string& text);
  template <typename Item>
  void get(std::vector<Item>& list) {
    // No reserve: the count is the peer's word, and running out of bytes is what bounds it.
    for (uint64_t left = get_word(); left > 0; --left) get(list.emplace_back());
  }
  template <Composite Part>
  void get(Part& part);

 private:
  uint64_t get_word();
  std::string_view take(uint64_t count);
  std::string_view bytes_;
};

template <typename Message>
std::string encode(Message message) {
  Writer writer;
  std::apply([&](const auto&... field) { (writer.put(field), ...); }, message.fields());
  return writer.take();
}

template <typename Message>
Message decode(std::string_view payload) {
  Message message;
  Reader reader(payload);
  std::apply([&](auto&... field) { ((reader.at_end() ? void() : reader.get(field)), ...); },
             message.fields());
  return message;
}

template <Composite Part>
void Writer::put(Part part) {
  put(encode(std::move(part)));
}

template <Composite Part>
void Reader::get(Part& part) {
  part = decode<Part>(take(get_word()));
}

}  // namespace dsec::wire
