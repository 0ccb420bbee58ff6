#pragma once

#include <list>

#include "async/event.h"
#include "iam/caller.h"

namespace dsec::iam {

// The calls in progress that came with a token. Each is ended once its token has ended, or has lost a right
// that the call required. It lives on the loop's thread.
class OpenCalls {
 public:
  class Entry {
   public:
    Entry(OpenCalls& all, const Caller& caller, std::function<void(const Error& why)> end);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { all_.entries_.erase(place_); }

   private:
    friend class OpenCalls;

    OpenCalls& all_;
    const Caller& caller_;
    std::function<void(const Error&)> end_;  // Null once it has been called.
    std::list<Entry*>::iterator place_;
  };

  // Reviews them all after each change and each expiry, until stop(). Any token's may take a right away.
  async::Task<> watch(const Directory& directory);
  void note_change() { is_due_.set(); }
  void stop();

 private:
  std::list<Entry*> entries_;
  async::Event is_due_;
  async::Event is_stopped_;
  bool is_asleep_ = false;  // With no call to watch, nothing wakes it.
};

}  // namespace dsec::iam
