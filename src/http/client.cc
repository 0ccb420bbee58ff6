#include "http/client.h"

#include <fmt/format.h>

#include <array>
#include <boost/nowide/utf/convert.hpp>
#include <cctype>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "http/message_reader.h"

namespace dsec::http {
namespace {

namespace beast = boost::beast;
using async::Task;
using beast::http::field;

constexpr int kMaxInterimResponses = 16;

void require(bool holds, std::string_view what, std::string_view given) {
  if (!holds) throw Error(Code::invalid_argument, fmt::format("{}: {}", what, quote(given)));
}

bool is_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char byte) {
    return std::isalnum(byte) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~").find(byte) != std::string_view::npos;
  });
}

bool is_path(std::string_view text) {
  return (text.starts_with('/') || text == "*") &&
         std::ranges::all_of(text, [](unsigned char byte) { return std::isgraph(byte) != 0; });
}

bool is_value(std::string_view text) {
  return std::ranges::none_of(text,
                              [](unsigned char byte) { return std::iscntrl(byte) != 0 && byte != '\t'; });
}

std::string to_utf8(std::string_view bytes) {
  std::string text = boost::nowide::utf::convert_string<char>(bytes.data(), bytes.data() + bytes.size());
  if (text == bytes) return text;
  text.clear();
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xc0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xbf : byte);
  }
  return text;
}

Error bad_response(std::string_view why) { return {Code::bad_response, fmt::format("the server {}", why)}; }

}  // namespace

void require_valid_header(std::string_view name, std::string_view value) {
  require(is_token(name), "a name in headers must be one word", name);
  require(is_value(value), "a value in headers holds a control character", name);
}

bool is_hop_header(std::string_view name) {
  constexpr std::array kHopFields{
      field::connection, field::content_length,      field::expect,           field::host,
      field::keep_alive, field::proxy_authorization, field::proxy_connection, field::te,
      field::trailer,    field::transfer_encoding,   field::upgrade};
  return std::ranges::count(kHopFields, beast::http::string_to_field(name)) > 0;
}

std::string to_bytes(const RequestHead& head, std::string_view host) {
  require(is_token(head.method), "method must be one word", head.method);
  require(head.method != "CONNECT", "this method needs a tunnel", head.method);
  require(is_path(head.path), "path must begin with / and be percent-encoded", head.path);
  std::string bytes = fmt::format("{} {} HTTP/1.1\r\n", head.method, head.path);
  for (const auto& [name, value] : head.headers) {
    require_valid_header(name, value);
    const field kind = beast::http::string_to_field(name);
    require(kind != field::upgrade, "this one of headers needs a tunnel", name);
    require(kind != field::transfer_encoding, "headers can't replace body_size", name);
    require(kind != field::content_length || parse_number<uint64_t>(value) == head.body_size,
            "Content-Length in headers differs from body_size", value);
    bytes += fmt::format("{}: {}\r\n", name, value);
  }
  const auto add_unless_given = [&](std::string_view name, const auto& value) {
    const auto has_name = [name](const auto& header) { return beast::iequals(header.first, name); };
    if (std::ranges::none_of(head.headers, has_name)) bytes += fmt::format("{}: {}\r\n", name, value);
  };
  add_unless_given("Host", host);
  add_unless_given("Connection", "close");
  if (head.body_size > 0 || head.method == "POST" || head.method == "PUT" || head.method == "PATCH") {
    add_unless_given("Content-Length", head.body_size);
  }
  if (bytes.size() > kMaxHeaderBytes)
    throw Error(Code::limit_exceeded, "path and headers hold at most 64 KiB");
  return bytes + "\r\n";
}

struct ResponseReader::State {
  async::Stream& stream;
  bool has_body;
  beast::flat_buffer received;
  std::optional<MessageReader<false>> reader;
};

ResponseReader::ResponseReader(async::Stream& stream, const RequestHead& request)
    : state_(new State{stream, request.method != "HEAD"}) {}

ResponseReader::~ResponseReader() = default;

size_t ResponseReader::parse(std::span<char> room) {
  beast::error_code error;
  const size_t count = state_->reader->parse(room, error);
  if (error == beast::http::error::header_limit) throw bad_response("sent a header of more than 64 KiB");
  if (error) throw bad_response("did not answer in valid HTTP: " + error.message());
  return count;
}

Task<ResponseHead> ResponseReader::read_head() {
  for (int interim = 0; interim <= kMaxInterimResponses; ++interim) {
    auto& reader = state_->reader.emplace(state_->stream, state_->received);
    reader.parser().skip(!state_->has_body);
    for (parse({}); !reader.parser().is_header_done(); parse({})) {
      const bool has_more = co_await reader.receive(async::kForever);
      if (!has_more) throw bad_response("closed the connection before it had sent a header");
    }
    const auto& header = reader.parser().get();
    ResponseHead head{static_cast<int>(header.result_int()), to_utf8(header.reason())};
    if (head.status < 100 || head.status == 101)
      throw bad_response(fmt::format("sent status {}", head.status));
    if (head.status < 200) continue;
    for (const auto& each : header)
      head.headers.emplace_back(to_utf8(each.name_string()), to_utf8(each.value()));
    co_return head;
  }
  throw bad_response(fmt::format("sent more than {} interim responses", kMaxInterimResponses));
}

Task<size_t> ResponseReader::read_body(std::span<char> buffer) {
  for (;;) {
    if (const size_t count = parse(buffer); count > 0 || state_->reader->parser().is_done()) co_return count;
    const bool has_more = co_await state_->reader->receive(async::kForever);
    if (has_more) continue;
    if (ends_by_closing() && !state_->stream.is_broken()) co_return 0;
    throw bad_response("ended the connection within the body");
  }
}

bool ResponseReader::ends_by_closing() const { return state_->reader->parser().need_eof(); }

}  // namespace dsec::http
