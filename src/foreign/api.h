#pragma once

#include <boost/json/object.hpp>
#include <functional>
#include <optional>
#include <set>

#include "async/loop.h"
#include "http/exchange.h"

namespace dsec::foreign {

class Api;

// What answers the calls of docs/openapi.yaml: a node, or a gateway.
struct Native {
  void stop();  // Cancels the calls that no client's leaving would.

  async::Loop& loop;
  std::function<async::Task<>(http::Exchange&)> handle;
  bool is_stopping = false;
  mutable std::set<Api*> unbound;
};

using Query = std::vector<std::pair<std::string, std::string>>;

// One call. Name it before a co_await: see async/task.h.
struct Ask {
  std::string method;
  std::vector<std::string> path;  // After /v1.
  Query query;
  std::optional<boost::json::object> json;
  async::Input* input = nullptr;  // The body, or its rest after the line of JSON.
};

// Takes a response in frames. What these throw ends the call, and comes out of it.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual async::Task<> preface(const boost::json::object& /*object*/) { co_return; }
  virtual async::Task<> data(std::string_view bytes, bool is_error_output) = 0;
};

// dsec's API, with the rights of one caller. Calls may run at once, and throw the Error that they answer
// with.
class Api {
 public:
  // Its calls end when that client hangs up. It takes the exchange's one hook for that.
  Api(const Native& native, http::Exchange& client, std::string authorization);

  // With the same rights. Its calls can be cancelled apart, and unless `outlasts` they end with the other's.
  Api(Api& other, bool outlasts);

  explicit Api(const Native& native);  // With the administrator's.
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;
  ~Api();

  async::Task<boost::json::object> call(const Ask& ask);                        // Empty for a 204.
  async::Task<boost::json::object> stream(const Ask& ask, Listener& listener);  // Gives the ending.
  async::Task<> tunnel(const Ask& ask, async::Stream& stream);

  void cancel();  // Those in progress, and all later ones.
  bool is_cancelled() const { return is_cancelled_; }
  async::Loop& loop() const { return native_.loop; }

  std::function<void()> on_hangup;  // Of its client, which is also how the server cuts that off.

 private:
  async::Task<boost::json::object> perform(const Ask& ask, Listener* listener, async::Stream* stream);

  const Native& native_;
  http::Exchange* client_ = nullptr;
  std::string authorization_;
  bool is_cancelled_ = false;
  Api* parent_ = nullptr;
  std::set<Api*> children_;
  std::set<async::Cancellation*> calls_;
  std::optional<async::Cancellation::Hook> hook_;
};

}  // namespace dsec::foreign
