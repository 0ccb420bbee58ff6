#pragma once

#include <algorithm>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <span>
#include <stdexcept>

#include "async/stream.h"
#include "base/units.h"

namespace dsec::http {

inline constexpr size_t kMaxHeaderBytes = 64 * kKiB;
inline constexpr size_t kMaxBodyReadBytes = 256 * kKiB;

// Feeds one request or response from a stream to Beast's parser. `received` keeps what came after it.
template <bool kIsRequest>
class MessageReader {
 public:
  using Parser = boost::beast::http::parser<kIsRequest, boost::beast::http::buffer_body>;

  MessageReader(async::Stream& stream, boost::beast::flat_buffer& received)
      : stream_(stream), received_(received) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(UINT64_MAX);
  }

  Parser& parser() { return parser_; }
  const Parser& parser() const { return parser_; }

  // False at the stream's end.
  async::Task<bool> receive(async::Duration patience) {
    constexpr size_t kHeaderReadBytes = 2 * kKiB;
    const auto room = received_.prepare(
        parser_.is_header_done()
            ? std::min(parser_.content_length_remaining().value_or(UINT64_MAX), kMaxBodyReadBytes)
            : kHeaderReadBytes);
    const std::span<char> space(static_cast<char*>(room.data()), room.size());
    const size_t count = co_await stream_.read_some(space, patience);
    received_.commit(count);
    co_return count > 0;
  }

  // Takes what has been received, up to the end of the header, of the body or of `room` for it, and
  // returns the bytes put there.
  size_t parse(std::span<char> room, boost::beast::error_code& error) {
    using Cause = boost::beast::http::error;
    auto& body = parser_.get().body();
    body.data = room.data();
    body.size = room.size();
    const bool had_header = parser_.is_header_done();
    try {
      while (!error && received_.size() > 0 && !parser_.is_done() && parser_.is_header_done() == had_header) {
        const size_t taken = parser_.put(received_.data(), error);
        received_.consume(taken);
        if (!had_header) header_bytes_ += taken;
      }
    } catch (const std::length_error&) {  // One field of a trailer.
      error = Cause::header_limit;
    }
    // Beast's own limit forgets the lines that it has already taken.
    if (header_bytes_ > kMaxHeaderBytes) error = Cause::header_limit;
    // A chunk's header is the one thing that the parser would let grow without end.
    if (error == Cause::need_buffer || (error == Cause::need_more && received_.size() <= kMaxHeaderBytes))
      error.clear();
    return room.size() - body.size;
  }

 private:
  async::Stream& stream_;
  boost::beast::flat_buffer& received_;
  Parser parser_;
  size_t header_bytes_ = 0;
};

}  // namespace dsec::http
