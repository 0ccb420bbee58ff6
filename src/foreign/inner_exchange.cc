#include "foreign/inner_exchange.h"

#include <boost/endian/conversion.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "codec/json.h"

namespace dsec::foreign {
namespace {

using async::Task;

constexpr std::string_view kFramesType = "application/vnd.dsec.stream";
constexpr size_t kFrameHeadBytes = 5;
enum FrameKind : char { kData = 1, kErrorOutput = 2, kEnding = 3, kError = 4, kPreface = 5 };

std::string escaped(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace

InnerExchange::InnerExchange(const Ask& ask, http::Exchange* client, const std::string& authorization,
                             Listener* listener, async::Stream* tunnel)
    : request_{.method = ask.method,
               .path = {"v1"},
               .query = ask.query,
               .accept = std::string(listener != nullptr ? kFramesType : ""),
               .authorization = authorization,
               .wants_tunnel = tunnel != nullptr,
               .is_remote = client != nullptr && client->request().is_remote},
      json_(ask.json ? boost::json::serialize(*ask.json) + '\n' : ""),
      input_(ask.input),
      client_(client),
      listener_(listener),
      tunnel_(tunnel) {
  request_.path.insert(request_.path.end(), ask.path.begin(), ask.path.end());
  if (input_ == nullptr) request_.body_size = json_.size();
  if (client == nullptr) return;
  request_.project = client->request().project;
  request_.id = client->request().id;
}

http::RequestHead InnerExchange::head() const {
  http::RequestHead head{request_.method, ""};
  for (const std::string& segment : request_.path) head.path += '/' + escaped(segment);
  for (char separator = '?'; const auto& [name, value] : request_.query)
    head.path += std::exchange(separator, '&') + escaped(name) + '=' + escaped(value);
  if (!request_.accept.empty()) head.headers.emplace_back("Accept", request_.accept);
  if (!request_.project.empty()) head.headers.emplace_back("Dsec-Project", request_.project);
  return head;
}

Task<size_t> InnerExchange::read(std::span<char> buffer) {
  size_t count = json_.copy(buffer.data(), buffer.size(), taken_);
  taken_ += count;
  if (count > 0 || input_ == nullptr) co_return count;
  count = co_await input_->read(buffer);
  if (count == 0) input_ = nullptr;
  co_return count;
}

Task<std::string> InnerExchange::read_json(std::string* /*read_beyond*/, size_t most_bytes) {
  if (json_.size() > most_bytes) throw Error(Code::limit_exceeded, "the request is too large");
  taken_ = json_.size();
  co_return json_.substr(0, json_.size() - 1);
}

void InnerExchange::vouch_for_client() {
  if (client_ != nullptr) client_->vouch_for_client();
}

void InnerExchange::abandon() {
  if (input_ != nullptr) input_->abandon();
}

// A call that broke off can be made again, unless it is the client that holds it up.
void InnerExchange::cut() {
  hangup_.request();
  if (tunnel_ != nullptr) tunnel_->abort();
  if (is_listening_ && client_ != nullptr) client_->cut();
}

Task<> InnerExchange::respond(int status, std::string_view content_type, std::string_view body) {
  status_ = status;
  return send_piece(content_type, {}, body, true);
}

Task<> InnerExchange::send_piece(std::string_view content_type, std::string_view head, std::string_view bytes,
                                 bool is_last) {
  has_begun_ = true;
  if (failure_) throw async::client_hung_up();
  if (content_type != kFramesType) {
    text_.append(head).append(bytes);
    is_whole_ = is_last;
    co_return;
  }
  try {
    is_listening_ = true;
    co_await take_frames(head);
    co_await take_frames(bytes);
    is_listening_ = false;
  } catch (const std::exception&) {
    is_listening_ = false;
    note_failure();
    hangup_.request();
    throw async::client_hung_up();
  }
}

Task<> InnerExchange::take_frames(std::string_view bytes) {
  while (!bytes.empty()) {
    const bool is_in_head = frame_head_.size() < kFrameHeadBytes;
    const std::string_view part =
        bytes.substr(0, is_in_head ? kFrameHeadBytes - frame_head_.size() : frame_left_);
    bytes.remove_prefix(part.size());
    if (is_in_head) {
      if (frame_head_.append(part).size() == kFrameHeadBytes)
        frame_left_ = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&frame_head_[1]));
      continue;
    }
    const char kind = frame_head_[0];
    frame_left_ -= part.size();
    if (frame_left_ == 0) frame_head_.clear();
    if (kind == kData || kind == kErrorOutput) {
      co_await listener_->data(part, kind == kErrorOutput);
      continue;
    }
    text_.append(part);
    if (frame_left_ > 0) continue;
    if (kind == kError) status_ = 500;
    is_whole_ = kind != kPreface;
    if (is_whole_) co_return;
    const boost::json::object preface = boost::json::parse(std::exchange(text_, {})).as_object();
    co_await listener_->preface(preface);
  }
}

Task<async::Stream*> InnerExchange::switch_protocol(std::string& /*read_beyond*/) {
  has_begun_ = is_whole_ = true;
  co_return tunnel_;
}

void InnerExchange::note_failure() {
  if (!failure_) failure_ = std::current_exception();
}

boost::json::object InnerExchange::take_result() {
  if (failure_) std::rethrow_exception(failure_);
  if (!is_whole_) throw Error(Code::unavailable, "the connection to the sandbox's node broke off");
  if (text_.empty()) return {};
  boost::json::value result = boost::json::parse(text_);
  if (status_ >= 400) throw codec::error_from(result);
  return std::move(result.as_object());
}

}  // namespace dsec::foreign
