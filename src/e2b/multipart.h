#pragma once

#include <optional>
#include <string>

#include "async/io.h"

namespace dsec::e2b {

// Reads multipart/form-data as it comes. As an Input it is the content of the present part. What is malformed
// is Code::invalid_argument.
class Multipart : public async::Input {
 public:
  struct Part {
    std::string name;
    std::string file_name;
  };

  Multipart(async::Input& body, std::string_view content_type);

  async::Task<std::optional<Part>> next();  // It skips what is left of the last. Null at the end.

  async::Task<size_t> read(std::span<char> buffer) override;
  void abandon() override { body_.abandon(); }

 private:
  async::Task<> fill();
  std::string_view held() const { return std::string_view(buffer_).substr(taken_); }

  async::Input& body_;
  std::string delimiter_;
  std::string buffer_ = "\r\n";  // So that the first delimiter is like the others.
  size_t taken_ = 0;
};

}  // namespace dsec::e2b
