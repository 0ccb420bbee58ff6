#pragma once

#include "api/route.h"
#include "async/alarm.h"

namespace dsec::api {

// Stands before each route's handler. It lets in a caller who has what the route needs, and ends the call
// once the caller has lost that.
class Guard {
 public:
  explicit Guard(Context& context);

  async::Task<> admit(const Route& route);
  const std::optional<Error>& lapse() const { return lapse_; }  // Why it ended the call.

 private:
  void end_call(const Error& why);

  Context& context_;
  std::optional<iam::OpenCalls::Entry> entry_;
  std::optional<Error> lapse_;
  std::optional<async::Alarm> last_moment_;
};

// Throws Code::lease_lost for a trainer of that job who has been replaced.
void require_lease(const Context& context, const iam::Place& place);

// To deny is anyone's right.
void require_right_to(const net::Rules& rules, iam::Caller& caller, const iam::Place& place);

// Throws as for an id that has no sandbox, unless the caller has some right on it.
async::Task<iam::Place> find_visible_sandbox(const Context& context, const std::string& id);

}  // namespace dsec::api
