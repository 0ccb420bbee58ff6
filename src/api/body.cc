#include "api/body.h"

namespace dsec::api {

using async::Task;

Task<size_t> PrefixedInput::read(std::span<char> buffer) {
  if (taken_ == prefix_.size() && rest_ != nullptr) co_return co_await rest_->read(buffer);
  const size_t count = prefix_.copy(buffer.data(), buffer.size(), taken_);
  taken_ += count;
  co_return count;
}

void PrefixedInput::abandon() {
  if (rest_ != nullptr) rest_->abandon();
}

}  // namespace dsec::api
