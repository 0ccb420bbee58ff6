#pragma once

#include <boost/json/object.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace dsec::cli {

// A file that the user names, or stdin for "-". Errors name it. Limits are whole MiB.
class InputFile {
 public:
  explicit InputFile(const std::string& path);

  const std::string& name() const { return name_; }
  int fd() const { return fd_.get(); }

  std::string read_rest(size_t most_bytes);

  struct JsonLine {
    size_t number = 0;
    std::string text;  // With no BOM, and no white space around it.
    boost::json::object object;
  };

  // The next line of JSON Lines that is not blank, or null at the end.
  std::optional<JsonLine> read_json_line(size_t most_bytes);

  // What has been read from fd() beyond the last line.
  std::string_view read_ahead() const { return std::string_view(buffer_).substr(taken_); }

  std::string place(size_t line) const { return name_ + ':' + std::to_string(line); }

 private:
  bool read_more();  // False at the end.
  std::optional<std::string_view> read_line(size_t most_bytes);

  std::string name_;
  Fd fd_;
  std::string buffer_;
  size_t taken_ = 0;
  size_t line_number_ = 0;
  bool has_ended_ = false;
};

}  // namespace dsec::cli
