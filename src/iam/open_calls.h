#pragma once

#include <list>

#include "async/event.h"
#include "async/loop.h"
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
    double expires_at_;
    std::list<Entry*>::iterator place_;
  };

  // After a change in that project or under it. The call that made the change may finish.
  void review(const std::string& project, const Caller& changer);

  async::Task<> watch_expiries(const Directory& directory);  // Until stop().
  void stop();

 private:
  void review(Entry& entry);
  void expect(double expiry);

  std::list<Entry*> entries_;
  std::optional<double> next_expiry_;
  async::Event is_due_sooner_;
  bool is_stopped_ = false;
};

}  // namespace dsec::iam
