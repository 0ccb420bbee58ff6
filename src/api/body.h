#pragma once

#include <string>

#include "async/io.h"
#include "base/units.h"
#include "http/exchange.h"

namespace dsec::api {

inline constexpr size_t kMostJsonBytes = 8 * kMiB;

// JSON text: all of the body, or its first line.
inline async::Task<std::string> read_json(http::Exchange& exchange) {
  return exchange.read_json(nullptr, kMostJsonBytes);
}
inline async::Task<std::string> read_json_line(http::Exchange& exchange, std::string& read_beyond) {
  return exchange.read_json(&read_beyond, kMostJsonBytes);
}

// Bytes that are already here, and then those of another input, if any.
class PrefixedInput : public async::Input {
 public:
  PrefixedInput(std::string prefix, async::Input* rest) : prefix_(std::move(prefix)), rest_(rest) {}
  async::Task<size_t> read(std::span<char> buffer) override;
  void abandon() override;

 private:
  std::string prefix_;
  size_t taken_ = 0;
  async::Input* rest_;
};

}  // namespace dsec::api
