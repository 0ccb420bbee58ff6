#pragma once

#include <array>
#include <exception>

#include "web/session.h"

namespace dsec::web {

// One request and its answer. Curl runs only while a caller waits, so little is buffered for a slow one.
class Transfer {
 public:
  Transfer(std::shared_ptr<Sessions> sessions, Request request, Code failure);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  void await_header();
  int status() const { return status_; }
  const std::vector<Header>& headers() const { return headers_; }
  size_t read(std::span<char> buffer);

 private:
  template <size_t (Transfer::*handle)(std::span<char>)>
  static size_t callback(char* data, size_t size, size_t count, void* self);
  static int rewind(void* self, curl_off_t offset, int origin);

  size_t take_header_line(std::span<char> bytes);
  size_t take_body(std::span<char> bytes);
  size_t give_body(std::span<char> buffer);

  void run_until(const std::function<bool()>& is_ready);
  void end(CURLcode result);
  void fail(TransportError::Kind kind, const std::string& reason);

  std::shared_ptr<Sessions> sessions_;
  std::unique_ptr<Session> session_;
  Request request_;
  Code code_;
  std::string host_;
  std::array<char, CURL_ERROR_SIZE> reason_{};

  uint64_t sent_ = 0;
  bool has_moved_ = false;
  bool has_ended_ = false;
  std::exception_ptr failure_;

  int status_ = 0;  // Until the final header has come whole.
  std::vector<Header> headers_;
  size_t header_bytes_ = 0;
  std::span<char> room_;  // What is left of the reader's buffer.
  std::string surplus_;
  size_t surplus_read_ = 0;
};

}  // namespace dsec::web
