#pragma once

#include "api/body.h"
#include "journal/entry.h"

// What a handler is given in place of its client's exchange.
namespace dsec::api {

// A request that is all in memory, and whose response goes nowhere.
class StoredExchange : public http::Exchange {
 public:
  StoredExchange(http::Request request, std::string json, std::string input, async::Cancellation& hangup)
      : request_(std::move(request)), json_(std::move(json)), input_(std::move(input)), hangup_(hangup) {}

  async::Task<size_t> read(std::span<char> buffer) override;
  async::Task<std::string> read_json(std::string* /*read_beyond*/, size_t /*most_bytes*/) override {
    co_return json_;
  }
  async::Task<async::Stream*> switch_protocol(std::string& read_beyond) override;
  const http::Request& request() const override { return request_; }
  http::RequestHead head() const override { return {}; }
  bool has_unread_body() const override { return taken_ < input_.size(); }
  async::Cancellation& hangup() override { return hangup_; }
  bool has_begun_response() const override { return false; }

  async::Task<> respond(int /*status*/, std::string_view /*type*/, std::string_view /*body*/) override {
    co_return;
  }
  async::Task<> send_piece(std::string_view /*type*/, std::string_view /*head*/, std::string_view /*bytes*/,
                           bool /*is_last*/) override {
    co_return;
  }
  void set_head(int /*status*/, http::Headers /*headers*/) override {}
  void abandon() override {}
  void vouch_for_client() override {}
  void allow_stalls() override {}
  void cut() override {}

 private:
  http::Request request_;
  std::string json_;
  std::string input_;
  size_t taken_ = 0;
  async::Cancellation& hangup_;
};

// The client's own, of whose body the JSON and some more have been read already. All after the JSON is copied
// to `seen` as it is read.
class TappedExchange : public http::Exchange {
 public:
  TappedExchange(http::Exchange& real, std::string json, std::string read_ahead, journal::Bytes& seen);

  async::Task<size_t> read(std::span<char> buffer) override;
  async::Task<std::string> read_json(std::string* read_beyond, size_t most_bytes) override;
  bool has_unread_body() const override { return taken_ < read_ahead_.size() || real_.has_unread_body(); }

  async::Task<async::Stream*> switch_protocol(std::string& read_beyond) override {
    return real_.switch_protocol(read_beyond);
  }
  async::Task<> respond(int status, std::string_view type, std::string_view body) override {
    return real_.respond(status, type, body);
  }
  async::Task<> send_piece(std::string_view type, std::string_view head, std::string_view bytes,
                           bool is_last) override {
    return real_.send_piece(type, head, bytes, is_last);
  }
  const http::Request& request() const override { return real_.request(); }
  http::RequestHead head() const override { return real_.head(); }
  async::Cancellation& hangup() override { return real_.hangup(); }
  bool has_begun_response() const override { return real_.has_begun_response(); }
  void set_head(int status, http::Headers headers) override { real_.set_head(status, std::move(headers)); }
  void abandon() override { real_.abandon(); }
  void vouch_for_client() override { real_.vouch_for_client(); }
  void allow_stalls() override { real_.allow_stalls(); }
  void cut() override { real_.cut(); }

 private:
  http::Exchange& real_;
  std::string json_;
  std::string read_ahead_;
  size_t taken_ = 0;
  journal::Bytes& seen_;
};

}  // namespace dsec::api
