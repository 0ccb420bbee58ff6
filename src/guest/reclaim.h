#pragma once

#include <chrono>

namespace dsec::guest {

// Has DAMON drop the cached files that nothing has touched for a while. The balloon then reports their pages
// as free. DAMON costs CPU even with nothing to find, so it runs only while much is cached.
class Reclaim {
 public:
  explicit Reclaim(std::chrono::microseconds after);
  void tend();
  bool is_on() const { return is_on_; }

 private:
  bool is_on_ = false;
};

}  // namespace dsec::guest
