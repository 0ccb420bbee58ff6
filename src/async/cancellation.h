#pragma once

#include <functional>
#include <utility>

#include "base/error.h"

namespace dsec::async {

inline Error client_hung_up() { return {Code::unavailable, "the client hung up"}; }

// Tells the work of one request that nobody waits for it any more.
class Cancellation {
 public:
  // While one of these lives, a cancellation calls `action`; at once, if it has already come. There is
  // one at a time.
  class Hook {
   public:
    Hook(Cancellation& cancellation, std::function<void()> action) : cancellation_(cancellation) {
      cancellation_.action_ = std::move(action);
      if (cancellation_.requested_) cancellation_.action_();
    }
    Hook(const Hook&) = delete;
    Hook& operator=(const Hook&) = delete;
    ~Hook() { cancellation_.action_ = nullptr; }

   private:
    Cancellation& cancellation_;
  };

  void request() {
    if (!std::exchange(requested_, true) && action_) action_();
  }
  bool is_requested() const { return requested_; }

 private:
  bool requested_ = false;
  std::function<void()> action_;
};

}  // namespace dsec::async
