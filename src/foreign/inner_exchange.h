#pragma once

#include "foreign/api.h"

namespace dsec::foreign {

// What the native handler is given for one Ask.
class InnerExchange : public http::Exchange {
 public:
  InnerExchange(const Ask& ask, http::Exchange* client, const std::string& authorization, Listener* listener,
                async::Stream* tunnel);

  void note_failure();  // With the exception that is being handled. The first one stands.
  boost::json::object take_result();

  const http::Request& request() const override { return request_; }
  http::RequestHead head() const override;
  async::Task<size_t> read(std::span<char> buffer) override;
  async::Task<std::string> read_json(std::string* read_beyond, size_t most_bytes) override;
  bool has_unread_body() const override { return taken_ < json_.size() || input_ != nullptr; }
  async::Cancellation& hangup() override { return hangup_; }
  bool has_begun_response() const override { return has_begun_; }
  void vouch_for_client() override;
  void abandon() override;
  void cut() override;
  void allow_stalls() override {}
  void set_head(int status, http::Headers /*headers*/) override { status_ = status; }
  async::Task<> respond(int status, std::string_view content_type, std::string_view body) override;
  async::Task<> send_piece(std::string_view content_type, std::string_view head, std::string_view bytes,
                           bool is_last) override;
  async::Task<async::Stream*> switch_protocol(std::string& read_beyond) override;

 private:
  async::Task<> take_frames(std::string_view bytes);

  http::Request request_;
  std::string json_;
  size_t taken_ = 0;
  async::Input* input_;  // Null after its end.
  http::Exchange* client_;
  Listener* listener_;
  async::Stream* tunnel_;
  async::Cancellation hangup_;

  int status_ = 200;
  bool has_begun_ = false;
  bool is_whole_ = false;
  bool is_listening_ = false;
  std::string frame_head_;
  size_t frame_left_ = 0;
  std::string text_;  // The body, or that of a frame with JSON.
  std::exception_ptr failure_;
};

}  // namespace dsec::foreign
