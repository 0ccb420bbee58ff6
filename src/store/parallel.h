#pragma once

#include <cstddef>
#include <functional>

namespace dsec::store {

// Calls `work` with each number below `count`, begun in order, on at most `threads` threads, of which the
// caller's is one. After a failure no more are begun, and the first is thrown.
void in_parallel(size_t count, size_t threads, const std::function<void(size_t)>& work);

}  // namespace dsec::store
