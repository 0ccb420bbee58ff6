#include "foreign/api.h"

#include "base/on_exit.h"
#include "foreign/inner_exchange.h"

namespace dsec::foreign {

using async::Task;

void Native::stop() {
  is_stopping = true;
  for (Api* const api : unbound) api->cancel();
}

Api::Api(const Native& native, http::Exchange& client, std::string authorization)
    : native_(native), client_(&client), authorization_(std::move(authorization)) {
  hook_.emplace(client.hangup(), [this] {
    if (on_hangup) on_hangup();
    cancel();
  });
}

Api::Api(const Native& native) : native_(native) { native.unbound.insert(this); }

Api::Api(Api& other, bool outlasts)
    : native_(other.native_),
      client_(other.client_),
      authorization_(other.authorization_),
      is_cancelled_(outlasts ? native_.is_stopping : other.is_cancelled_),
      parent_(outlasts ? nullptr : &other) {
  (parent_ != nullptr ? parent_->children_ : native_.unbound).insert(this);
}

Api::~Api() { (parent_ != nullptr ? parent_->children_ : native_.unbound).erase(this); }

void Api::cancel() {
  is_cancelled_ = true;
  for (async::Cancellation* const call : calls_) call->request();
  for (Api* const child : children_) child->cancel();
}

Task<boost::json::object> Api::call(const Ask& ask) { return perform(ask, nullptr, nullptr); }

Task<boost::json::object> Api::stream(const Ask& ask, Listener& listener) {
  return perform(ask, &listener, nullptr);
}

Task<> Api::tunnel(const Ask& ask, async::Stream& stream) { co_await perform(ask, nullptr, &stream); }

Task<boost::json::object> Api::perform(const Ask& ask, Listener* listener, async::Stream* stream) {
  if (is_cancelled_) throw async::client_hung_up();
  InnerExchange exchange(ask, client_, authorization_, listener, stream);
  calls_.insert(&exchange.hangup());
  const OnExit forget([&] { calls_.erase(&exchange.hangup()); });
  try {
    co_await native_.handle(exchange);
  } catch (const std::exception&) {
    exchange.note_failure();
  }
  co_return exchange.take_result();
}

}  // namespace dsec::foreign
