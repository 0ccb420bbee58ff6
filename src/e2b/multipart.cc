#include "e2b/multipart.h"

#include <boost/algorithm/string/predicate.hpp>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::e2b {
namespace {

constexpr size_t kLongestBoundary = 70;
constexpr size_t kMostPartHeadBytes = 32 * kKiB;
constexpr size_t kFillBytes = 256 * kKiB;

Error malformed(std::string_view why) {
  return {Code::invalid_argument, "the body is not valid multipart/form-data: " + std::string(why)};
}

// Of a header such as `form-data; name="a;b"; size=1`. Empty if it has none.
std::string parameter_of(std::string_view header, std::string_view wanted) {
  for (size_t at = header.find(';'); at < header.size(); at = header.find(';', at)) {
    const size_t equals = header.find_first_of("=;", ++at);
    if (equals == std::string_view::npos || header[equals] == ';') continue;
    const std::string_view name = trim(header.substr(at, equals - at));
    std::string value;
    at = equals + 1;
    if (header.substr(at).starts_with('"')) {
      for (++at; at < header.size() && header[at] != '"'; ++at) {
        if (header.substr(at).starts_with("\\\\") || header.substr(at).starts_with("\\\"")) ++at;
        value += header[at];
      }
    } else {
      value = trim(header.substr(at, header.find(';', at) - at));
    }
    if (boost::iequals(name, wanted)) return value;
  }
  return {};
}

Multipart::Part part_with(std::string_view head) {
  for (const std::string_view line : split(head, '\n')) {
    if (boost::istarts_with(line, "Content-Disposition:"))
      return {parameter_of(line, "name"), parameter_of(line, "filename")};
  }
  throw malformed("a part has no Content-Disposition");
}

}  // namespace

Multipart::Multipart(async::Input& body, std::string_view content_type) : body_(body) {
  const std::string boundary = parameter_of(content_type, "boundary");
  if (boundary.empty() || boundary.size() > kLongestBoundary)
    throw malformed("its boundary must have from 1 to 70 characters");
  delimiter_ = "\r\n--" + boundary;
}

async::Task<> Multipart::fill() {
  buffer_.erase(0, std::exchange(taken_, 0));
  const size_t size = buffer_.size();
  buffer_.resize(size + kFillBytes);
  const size_t count = co_await body_.read(std::span(buffer_).subspan(size));
  buffer_.resize(size + count);
  if (count == 0) throw malformed("it ends before its last boundary");
}

// The last bytes are held back while they may be the start of a delimiter.
async::Task<size_t> Multipart::read(std::span<char> buffer) {
  while (held().size() < delimiter_.size()) co_await fill();
  const std::string_view window = held().substr(0, buffer.size() + delimiter_.size() - 1);
  const void* const found = ::memmem(window.data(), window.size(), delimiter_.data(), delimiter_.size());
  const size_t count = found != nullptr ? static_cast<const char*>(found) - window.data()
                                        : window.size() - delimiter_.size() + 1;
  taken_ += window.copy(buffer.data(), count);
  co_return count;
}

async::Task<std::optional<Multipart::Part>> Multipart::next() {
  std::string skipped(4 * kKiB, '\0');
  for (size_t count = 1, total = 0; count > 0; total += count) {
    if (total > kMostPartHeadBytes) throw malformed("it has over 32 KiB that belong to no file");
    count = co_await read(skipped);
  }
  taken_ += delimiter_.size();
  while (held().size() < 2) co_await fill();
  if (held().starts_with("--")) co_return std::nullopt;
  for (;;) {
    const size_t end = held().substr(0, kMostPartHeadBytes).find("\r\n\r\n");
    if (end != std::string_view::npos) {
      const std::string_view head = held().substr(0, end);
      taken_ += end + 4;
      co_return part_with(head);
    }
    if (held().size() >= kMostPartHeadBytes) throw malformed("a part's header holds at most 32 KiB");
    co_await fill();
  }
}

}  // namespace dsec::e2b
