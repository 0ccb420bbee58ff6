#include "web/transfer.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/text.h"
#include "base/units.h"

namespace dsec::web {
namespace {

using Kind = TransportError::Kind;

constexpr size_t kMostHeaderBytes = 256 * kKiB;
constexpr int kPollMilliseconds = 100;

uint64_t body_bytes(const Request& request) {
  if (const auto* range = std::get_if<FileRange>(&request.body)) return range->size;
  return std::get<std::string_view>(request.body).size();
}

Kind kind_of(CURLcode result) {
  switch (result) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
      return Kind::unreachable;
    case CURLE_SSL_CONNECT_ERROR:
      return Kind::handshake;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return Kind::certificate;
    default:
      return Kind::broken;
  }
}

}  // namespace

// An exception must not pass through curl. Any of its callbacks fails by this one number.
template <size_t (Transfer::*handle)(std::span<char>)>
size_t Transfer::callback(char* data, size_t size, size_t count, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  transfer.has_moved_ = true;
  try {
    return (transfer.*handle)({data, size * count});
  } catch (const std::exception&) {
    transfer.failure_ = std::current_exception();
    return CURL_READFUNC_ABORT;
  }
}

// Curl sends a request again when the connection that it reused turns out to be closed.
int Transfer::rewind(void* self, curl_off_t offset, int /*origin*/) {
  static_cast<Transfer*>(self)->sent_ = offset;
  return CURL_SEEKFUNC_OK;
}

Transfer::Transfer(std::shared_ptr<Sessions> sessions, Request request, Code failure)
    : sessions_(std::move(sessions)),
      session_(sessions_->take()),
      request_(std::move(request)),
      code_(failure),
      host_(session_->prepare(request_, body_bytes(request_))) {
  session_->set(CURLOPT_ERRORBUFFER, reason_.data());
  session_->set(CURLOPT_HEADERFUNCTION, callback<&Transfer::take_header_line>);
  session_->set(CURLOPT_WRITEFUNCTION, callback<&Transfer::take_body>);
  session_->set(CURLOPT_READFUNCTION, callback<&Transfer::give_body>);
  session_->set(CURLOPT_SEEKFUNCTION, rewind);
  for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA, CURLOPT_SEEKDATA}) {
    session_->set(data, this);
  }
  if (curl_multi_add_handle(session_->multi(), session_->easy()) != CURLM_OK) throw std::bad_alloc();
}

Transfer::~Transfer() {
  curl_multi_remove_handle(session_->multi(), session_->easy());
  curl_easy_reset(session_->easy());
  // Curl 7.88 keeps the buffer of a transfer that never had a connection, and then refuses to set its size.
  if (status_ != 0) sessions_->give_back(std::move(session_));
}

size_t Transfer::take_header_line(std::span<char> bytes) {
  header_bytes_ += bytes.size();
  if (header_bytes_ > kMostHeaderBytes)
    throw TransportError(code_, Kind::broken, host_ + ": an endless header");
  if (status_ != 0) return bytes.size();  // A trailer.
  const std::string_view line(bytes.data(), bytes.size());
  if (line.starts_with("HTTP/")) {
    headers_.clear();
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    headers_.push_back({std::string(trim(line.substr(0, colon))), std::string(trim(line.substr(colon + 1)))});
  } else if (trim(line).empty()) {
    long status = 0;
    curl_easy_getinfo(session_->easy(), CURLINFO_RESPONSE_CODE, &status);
    if (status >= 200) status_ = static_cast<int>(status);
  }
  return bytes.size();
}

size_t Transfer::take_body(std::span<char> bytes) {
  const size_t count = std::min(bytes.size(), room_.size());
  std::copy_n(bytes.data(), count, room_.data());
  room_ = room_.subspan(count);
  surplus_.append(bytes.data() + count, bytes.size() - count);
  return bytes.size();
}

size_t Transfer::give_body(std::span<char> buffer) {
  size_t count = std::min<uint64_t>(buffer.size(), body_bytes(request_) - sent_);
  if (const auto* range = std::get_if<FileRange>(&request_.body); range == nullptr) {
    std::get<std::string_view>(request_.body).copy(buffer.data(), count, sent_);
  } else if (count > 0) {
    count = check(::pread(range->file, buffer.data(), count, range->at + sent_), "read a file to send");
    if (count == 0) throw Error(Code::internal, "a file to send has shrunk");
  }
  sent_ += count;
  return count;
}

void Transfer::fail(Kind kind, const std::string& reason) {
  has_ended_ = true;
  if (!failure_) failure_ = std::make_exception_ptr(TransportError(code_, kind, host_ + ": " + reason));
}

void Transfer::end(CURLcode result) {
  has_ended_ = true;
  if (result != CURLE_OK) {
    fail(kind_of(result), reason_[0] != 0 ? reason_.data() : curl_easy_strerror(result));
  } else if (status_ == 0) {
    fail(Kind::broken, "the answer's header was cut short");
  }
}

void Transfer::run_until(const std::function<bool()>& is_ready) {
  using Clock = std::chrono::steady_clock;
  auto moved_at = Clock::now();
  while (!has_ended_) {
    if (request_.check) request_.check();
    int count = 0;
    if (const CURLMcode result = curl_multi_perform(session_->multi(), &count); result != CURLM_OK) {
      fail(Kind::broken, curl_multi_strerror(result));
    } else if (const CURLMsg* message = curl_multi_info_read(session_->multi(), &count)) {
      end(message->data.result);
    }
    if (has_ended_ || is_ready()) return;
    if (std::exchange(has_moved_, false)) moved_at = Clock::now();
    if (Clock::now() - moved_at > std::chrono::duration<double>(request_.stall_seconds)) {
      fail(Kind::stalled, "no answer in time");
    } else {
      curl_multi_poll(session_->multi(), nullptr, 0, kPollMilliseconds, nullptr);
    }
  }
}

void Transfer::await_header() {
  run_until([&] { return status_ != 0; });
  if (status_ == 0) std::rethrow_exception(failure_);
}

size_t Transfer::read(std::span<char> buffer) {
  if (surplus_read_ < surplus_.size() || buffer.empty()) {
    const size_t count = surplus_.copy(buffer.data(), buffer.size(), surplus_read_);
    surplus_read_ += count;
    return count;
  }
  surplus_.clear();
  surplus_read_ = 0;
  room_ = buffer;
  run_until([&] { return room_.size() < buffer.size(); });
  const size_t count = buffer.size() - std::exchange(room_, {}).size();
  if (count == 0 && failure_) std::rethrow_exception(failure_);
  return count;
}

}  // namespace dsec::web
