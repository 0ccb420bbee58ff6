#include <array>
#include <boost/json/value_from.hpp>

#include "api/body.h"
#include "api/guard.h"
#include "api/iam_messages.h"
#include "base/text.h"
#include "iam/plans.h"

namespace dsec::api {
namespace {

namespace json = boost::json;
using async::Task;

Task<> who_am_i(Context& context) {
  const iam::Caller& caller = context.caller;
  const iam::Token* const token = caller.directory().token(caller.token());
  return send_object(
      context, 200,
      {{"principal", iam::actor_of(caller.chain().principals)},
       {"project", iam::shown(caller.project())},
       {"rights",
        json::value_from(iam::names_of(caller.rights_at(iam::Place::anywhere_in(caller.project()))))},
       {"quota", object_of_quota(caller.directory().quota_of(caller.as_owner()))},
       {"token", token == nullptr ? json::value() : object_of_record(caller.directory(), *token)}});
}

Task<> list_tokens(Context& context) {
  return send_records<iam::Token>(context, "tokens", readable_project(context, context.subject));
}

iam::TokenRequest parse_token_request(const Context& context, std::string_view text) {
  Fields fields(text);
  iam::TokenRequest request{context.project_named(context.subject)};
  fields.take("principal", request.principal);
  if (request.principal) request.principal = iam::parse_principal(*request.principal, request.project);
  request.rights = take_rights(fields);
  fields.take("job", request.job);
  std::optional<std::vector<std::string>> sandboxes;
  fields.take("sandboxes", sandboxes);
  // Or a list that came out empty would give a token for all.
  if (sandboxes && sandboxes->empty())
    throw Error(Code::invalid_argument, "sandboxes is empty; leave it out for all");
  request.sandboxes = sandboxes.value_or(std::vector<std::string>());
  fields.take("expires_in", request.expires_in);
  fields.take("note", request.note);
  fields.require_no_others();
  return request;
}

Task<> send_token(Context& context, int status, const iam::Change& change,
                  const std::optional<std::string>& secret) {
  json::object object = object_of_record(context.caller.directory(), change.put.back());
  object["secret"] = json::value_from(secret);
  return send_object(context, status, object);
}

Task<> create_token(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const iam::TokenRequest request = parse_token_request(context, text);
  const std::optional secret = iam::new_secret();
  const std::function plan = [&] { return iam::create_token(context.caller, request, *secret); };
  if (!request.sandboxes.empty()) {
    plan();  // Its refusal comes before any word on a sandbox.
    iam::note_deed(context.caller, request.project, iam::shown(request.project));
  }
  for (const std::string& id : request.sandboxes) {
    const iam::Place place = co_await find_visible_sandbox(context, id);
    if (place.project == request.project) continue;
    throw Error(Code::invalid_argument, "the sandbox " + quote(id) + " is of the project " +
                                            quote(iam::shown(place.project)) +
                                            ", so make the token for that");
  }
  const iam::Change change = co_await context.services.iam.commit(context.caller, plan);
  co_await send_token(context, 201, change, secret);
}

Task<> renew_token(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  std::optional<double> expires_in;
  bool rotates = false;
  fields.take("expires_in", expires_in);
  fields.take("rotate", rotates);
  fields.require_no_others();
  const auto secret = rotates ? std::optional(iam::new_secret()) : std::nullopt;
  const std::function plan = [&] {
    return iam::renew_token(context.caller, context.subject, expires_in, secret);
  };
  const iam::Change change = co_await context.services.iam.commit(context.caller, plan);
  co_await send_token(context, 200, change, secret);
}

Task<> revoke_token(Context& context) {
  const std::function plan = [&] { return iam::revoke_token(context.caller, context.subject); };
  const iam::Change change =
      co_await context.services.iam.commit(context.caller, plan, iam::Service::Kind::takes_away);
  const auto is_share = [](const iam::Record& record) { return std::holds_alternative<iam::Share>(record); };
  const size_t shares = std::ranges::count_if(change.removed, is_share);
  const json::object object{{"id", context.subject},
                            {"tokens", change.put.size()},
                            {"grants", change.removed.size() - shares},
                            {"shares", shares}};
  co_await send_object(context, 200, object);
}

constexpr std::array kTokenRoutes{
    Route{"GET", "v1/whoami", "", who_am_i, kByItsSubject},
    Route{"GET", "v1/projects/*/tokens", "", list_tokens, kByItsSubject},
    Route{"POST", "v1/projects/*/tokens", "", create_token, kByItsSubject, "token.create"},
    Route{"POST", "v1/tokens/*/renew", "", renew_token, kByItsSubject, "token.renew"},
    Route{"DELETE", "v1/tokens/*", "", revoke_token, kByItsSubject, "token.revoke"},
};

}  // namespace

std::span<const Route> token_routes() { return kTokenRoutes; }

}  // namespace dsec::api
