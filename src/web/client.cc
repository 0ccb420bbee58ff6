#include "web/client.h"

#include <strings.h>

#include <algorithm>
#include <ctime>

#include "base/text.h"
#include "base/units.h"
#include "web/transfer.h"

namespace dsec::web {

Response::Response(std::unique_ptr<Transfer> transfer) : transfer_(std::move(transfer)) {}
Response::Response(Response&&) noexcept = default;
Response& Response::operator=(Response&&) noexcept = default;
Response::~Response() = default;

int Response::status() const { return transfer_->status(); }

std::vector<std::string> Response::headers(std::string_view name) const {
  std::vector<std::string> values;
  for (const Header& each : transfer_->headers()) {
    if (::strcasecmp(each.name.c_str(), std::string(name).c_str()) == 0) values.push_back(each.value);
  }
  return values;
}

std::optional<std::string> Response::header(std::string_view name) const {
  std::vector<std::string> values = headers(name);
  if (values.empty()) return std::nullopt;
  return std::move(values.front());
}

std::optional<double> Response::retry_after() const {
  const std::string value = header("Retry-After").value_or("");
  if (const auto seconds = parse_number<uint32_t>(value)) return *seconds;
  const auto then = parse_http_date(value);
  if (!then) return std::nullopt;
  return std::max<int64_t>(0, *then - parse_http_date(header("Date").value_or("")).value_or(::time(nullptr)));
}

size_t Response::read(std::span<char> buffer) { return transfer_->read(buffer); }

std::string Response::text(uint64_t most_bytes) {
  // A byte to spare, so that the read which finds the end needs no more room.
  const uint64_t expected = parse_number<uint64_t>(header("Content-Length").value_or("")).value_or(4 * kKiB);
  std::string body(std::min({expected, most_bytes, 16 * kMiB}) + 1, '\0');
  size_t filled = 0;
  while (const size_t count = read(std::span(body).subspan(filled))) {
    filled += count;
    if (filled > most_bytes) {
      throw Error(Code::limit_exceeded, "the answer is longer than " + std::to_string(most_bytes) + " bytes");
    }
    if (filled == body.size()) body.resize(2 * filled);
  }
  body.resize(filled);
  return body;
}

Client::Client(Code failure) : failure_(failure), sessions_(std::make_shared<Sessions>()) {}

Response Client::send(Request request) const {
  auto transfer = std::make_unique<Transfer>(sessions_, std::move(request), failure_);
  transfer->await_header();
  return Response(std::move(transfer));
}

std::string percent_encode(std::string_view text) {
  if (text.empty()) return {};
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!encoded) throw std::bad_alloc();
  return encoded.get();
}

std::optional<int64_t> parse_http_date(const std::string& text) {
  const time_t seconds = curl_getdate(text.c_str(), nullptr);
  if (seconds < 0) return std::nullopt;
  return seconds;
}

}  // namespace dsec::web
