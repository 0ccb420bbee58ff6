#include "api/body.h"

#include "base/error.h"
#include "base/units.h"

namespace dsec::api {
namespace {

using async::Task;

constexpr size_t kMaxJsonBytes = 8 * kMiB;

// False at the input's end.
Task<bool> read_more(async::Input& input, std::string& text) {
  const size_t size = text.size();
  if (size > kMaxJsonBytes) throw Error(Code::limit_exceeded, "a request's JSON holds at most 8 MiB");
  text.resize(std::min(size + std::clamp(size, kKiB, 256 * kKiB), kMaxJsonBytes + 1));
  const size_t count = co_await input.read(std::span(text).subspan(size));
  text.resize(size + count);
  co_return count > 0;
}

}  // namespace

Task<std::string> read_json(async::Input& input) {
  std::string text;
  for (bool goes_on = true; goes_on;) goes_on = co_await read_more(input, text);
  co_return text;
}

Task<std::string> read_json_line(async::Input& input, std::string& read_beyond) {
  std::string text;
  for (bool goes_on = true; goes_on;) {
    const size_t searched = text.size();
    goes_on = co_await read_more(input, text);
    if (const size_t end = text.find('\n', searched); end != std::string::npos) {
      read_beyond = text.substr(end + 1);
      text.resize(end);
      break;
    }
  }
  co_return text;
}

Task<size_t> PrefixedInput::read(std::span<char> buffer) {
  if (taken_ == prefix_.size() && rest_ != nullptr) co_return co_await rest_->read(buffer);
  const size_t count = prefix_.copy(buffer.data(), buffer.size(), taken_);
  taken_ += count;
  co_return count;
}

void PrefixedInput::abandon() {
  if (rest_ != nullptr) rest_->abandon();
}

Task<> CollectedOutput::write(std::string_view more) {
  bytes += more;
  co_return;
}

}  // namespace dsec::api
