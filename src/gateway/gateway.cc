#include "gateway/gateway.h"

#include <spdlog/spdlog.h>

#include "api/authentication.h"
#include "api/health.h"
#include "api/route.h"
#include "gateway/routing.h"
#include "iam/plans.h"

namespace dsec::gateway {

using async::Task;

constexpr std::chrono::seconds kTimeToTellOfLapse(3);

Gateway::Gateway(async::Loop& loop, cluster::Settings settings, std::string admin_token, cluster::Etcd& etcd,
                 const async::TlsContext& tls, size_t most_links, telemetry::Telemetry& telemetry)
    : settings_(std::move(settings)),
      admin_token_(std::move(admin_token)),
      etcd_(etcd),
      roster_(loop, etcd, {}, directory_,
              [this](const iam::Change& change) {
                directory_.apply(change);
                open_calls_.note_change();
              }),
      presence_(etcd, roster_, std::nullopt, settings_.lost_after),
      links_(loop, tls, most_links),
      watcher_(loop, roster_, links_, placement_, &quotas_, settings_.lost_after),
      subscription_(roster_.subscribe([this] { homes_.update(roster_.members()); })),
      hub_{loop, settings_, directory_, roster_, watcher_, placement_, quotas_, homes_, burst_, telemetry} {
  loop.spawn(links_.close_idle_ones());
  loop.spawn(watcher_.run());
  loop.spawn(open_calls_.watch(directory_));
}

Gateway::~Gateway() { etcd_.stop(); }

Task<bool> Gateway::get_ready(async::Duration patience) {
  const bool is_current = co_await roster_.await_current(patience);
  if (is_current) co_await watcher_.refresh();
  co_return is_current;
}

void Gateway::begin_stopping() {
  open_calls_.stop();
  watcher_.stop();
  links_.stop();
}

Task<> Gateway::leave() {
  co_await roster_.calls().run([&] { presence_.leave(); });
  etcd_.stop();
}

// One that it doesn't know may have been made a moment ago, through another gateway.
Task<std::string> Gateway::identify(const http::Request& request) {
  try {
    co_return api::authenticate(request, admin_token_, directory_);
  } catch (const Error&) {
    if (request.authorization.find(iam::kSecretPrefix) == std::string::npos) throw;
  }
  const uint64_t before = lookups_begun_;
  const async::Turnstile::Place turn = co_await lookups_.enter();
  const std::string key = cluster::kRecordsVersionKey;
  if (!roster_.is_current())
    throw Error(Code::unavailable, "this token is not known here, and etcd is out of reach");
  if (lookups_begun_ == before) {
    ++lookups_begun_;
    co_await roster_.catch_up_with(key);
  }
  co_return api::authenticate(request, admin_token_, directory_);
}

Task<> Gateway::answer(http::Exchange& exchange, api::Reply& reply, Visit::Outcome& outcome) {
  const http::Request& request = exchange.request();
  const bool is_about_health = api::asks_for_health(request);
  std::optional<iam::Caller> caller;
  std::string token;
  try {
    if (is_about_health) token = api::authenticate(request, admin_token_, directory_);  // It never waits.
    if (!is_about_health) token = co_await identify(request);
    caller.emplace(directory_, token);
  } catch (const Error& error) {
    if (!token.empty()) late_calls_.note(token, error);
    if (error.code() == Code::internal) spdlog::warn("checking a token: {}", error.what());
    if (!is_about_health) throw;
  }
  if (!caller) co_return co_await api::tell_health(request, reply);
  exchange.vouch_for_client();
  Visit visit(hub_, exchange, reply, *caller);
  if (is_about_health && visit.sandbox.empty()) co_return co_await api::tell_health(request, reply);
  if (request.is_http_1_0) throw Error(Code::unsupported, "the node speaks HTTP/1.0 only for /healthz");
  // The node ends such a call itself, and says why, unless it is without etcd or the client has stopped
  // reading.
  std::optional<async::Alarm> last_moment;
  std::optional<iam::OpenCalls::Entry> entry;
  if (!caller->is_administrator()) {
    entry.emplace(open_calls_, *caller, [&](const Error&) {
      last_moment.emplace(hub_.loop, async::Clock::now() + kTimeToTellOfLapse, [&exchange] {
        exchange.hangup().request();
        exchange.cut();
      });
    });
  }
  co_await route_and_note(visit, outcome);
}

// What a node refuses is the node's to count.
Task<> Gateway::route_and_note(Visit& visit, Visit::Outcome& outcome) {
  const async::Clock::time_point began = async::Clock::now();
  std::optional<Error> failure;
  try {
    co_await route(visit);
  } catch (const std::exception&) {
    failure = current_error();
  }
  outcome = visit.outcome;
  if (const api::Route* const known = api::route_for(visit.request())) {
    const std::string* const subject = visit.request().segment_at_star(known->path);
    hub_.telemetry.note({visit.request().id, known->method, known->path,
                         subject != nullptr ? *subject : std::string_view(),
                         iam::actor_of(visit.caller.chain().principals), began, failure});
  }
  if (failure) throw Error(*failure);
}

Task<> Gateway::handle(http::Exchange& exchange) {
  api::Reply reply(exchange);
  Visit::Outcome outcome = Visit::Outcome::unknown;
  std::optional<Error> failure;
  try {
    co_await answer(exchange, reply, outcome);
  } catch (const std::exception&) {
    failure = current_error();
  }
  if (!failure) co_return;
  if (exchange.has_begun_response()) co_return exchange.cut();
  // The gateway is well, so its client needn't go to another. A call that was cut off had been going on, and
  // its client's patience begins anew, as after any broken connection.
  http::Headers headers;
  if (failure->code() == Code::unavailable && outcome != Visit::Outcome::cut_off) {
    headers.emplace_back("Retry-After", "1");
    if (outcome == Visit::Outcome::unbegun) headers.emplace_back("Dsec-Unbegun", "1");
  }
  exchange.set_head(503, std::move(headers));
  co_await reply.fail(*failure);
}

}  // namespace dsec::gateway
