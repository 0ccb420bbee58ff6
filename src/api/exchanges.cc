#include "api/exchanges.h"

namespace dsec::api {

using async::Task;

Task<size_t> StoredExchange::read(std::span<char> buffer) {
  const size_t count = input_.copy(buffer.data(), buffer.size(), taken_);
  taken_ += count;
  co_return count;
}

Task<async::Stream*> StoredExchange::switch_protocol(std::string& /*read_beyond*/) {
  throw Error(Code::unsupported, "this call needs a connection of its own");
}

TappedExchange::TappedExchange(http::Exchange& real, std::string json, std::string read_ahead,
                               journal::Bytes& seen)
    : real_(real), json_(std::move(json)), read_ahead_(std::move(read_ahead)), seen_(seen) {
  seen_.add(read_ahead_, journal::kMostKeptBytes);
}

Task<size_t> TappedExchange::read(std::span<char> buffer) {
  size_t count = read_ahead_.copy(buffer.data(), buffer.size(), taken_);
  taken_ += count;
  if (count > 0) co_return count;
  count = co_await real_.read(buffer);
  seen_.add({buffer.data(), count}, journal::kMostKeptBytes);
  co_return count;
}

Task<std::string> TappedExchange::read_json(std::string* /*read_beyond*/, size_t /*most_bytes*/) {
  co_return std::move(json_);
}

}  // namespace dsec::api
