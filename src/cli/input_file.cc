#include "cli/input_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <boost/json/parse.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::cli {
namespace {

Error larger_than(size_t most_bytes, std::string_view what) {
  return {Code::limit_exceeded, fmt::format("{} is larger than {} MiB", what, most_bytes / kMiB)};
}

boost::json::object object_in_line(std::string_view text, const std::string& place) {
  const auto refuse = [&](const std::string& why) { return Error(Code::invalid_argument, place + why); };
  if (text.find('\0') != std::string_view::npos) throw refuse(": the line is not UTF-8: it holds a NUL byte");
  boost::system::error_code failure;
  boost::json::value value = boost::json::parse(text, failure, {}, {.max_depth = 64});
  if (value.is_object()) return std::move(value.get_object());
  throw refuse(fmt::format(": each line must be one JSON object in UTF-8, not {}{}", quote(text),
                           failure ? " (" + failure.message() + ")" : ""));
}

}  // namespace

InputFile::InputFile(const std::string& path)
    : name_(path == "-" ? "stdin" : path),
      fd_(path == "-" ? duplicate(STDIN_FILENO) : Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC))) {
  if (!fd_) throw file_error("open " + name_);
}

bool InputFile::read_more() {
  buffer_.erase(0, std::exchange(taken_, 0));
  std::array<char, 64 * kKiB> piece;
  while (!has_ended_) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd(), piece.data(), piece.size()));
    if (count > 0) {
      buffer_.append(piece.data(), count);
      return true;
    }
    if (count < 0 && errno != EAGAIN) throw file_error("read " + name_);
    has_ended_ = count == 0;
    // Any program that shares stdin may have made it non-blocking.
    if (pollfd wait{.fd = fd(), .events = POLLIN}; !has_ended_) ::poll(&wait, 1, -1);
  }
  return false;
}

std::string InputFile::read_rest(size_t most_bytes) {
  while (read_more()) {
    if (buffer_.size() > most_bytes) throw larger_than(most_bytes, name_);
  }
  return std::exchange(buffer_, {});
}

std::optional<std::string_view> InputFile::read_line(size_t most_bytes) {
  ++line_number_;
  size_t size = 0;
  do {
    size = std::min(read_ahead().find('\n', size), read_ahead().size());
    if (size > most_bytes) throw larger_than(most_bytes, place(line_number_) + ": the line");
  } while (size == read_ahead().size() && read_more());
  if (read_ahead().empty()) return std::nullopt;
  const std::string_view line = read_ahead().substr(0, size + 1);
  taken_ += line.size();
  return line;
}

std::optional<InputFile::JsonLine> InputFile::read_json_line(size_t most_bytes) {
  while (const std::optional<std::string_view> line = read_line(most_bytes)) {
    const std::string_view text = trim(without_bom(*line));  // Files that were joined by cat have several.
    if (text.empty()) continue;
    boost::json::object object = object_in_line(text, place(line_number_));
    return JsonLine{line_number_, std::string(text), std::move(object)};
  }
  return std::nullopt;
}

}  // namespace dsec::cli
