#include <array>

#include "api/body.h"
#include "api/iam_messages.h"
#include "iam/plans.h"
#include "node/image_calls.h"

// The routes for principals, their grants, and the sharing of images.
namespace dsec::api {
namespace {

using async::Task;

Task<> list_principals(Context& context) {
  return send_records<iam::Principal>(context, "principals", readable_project(context, context.subject));
}

std::string principal_named(const Context& context, std::string_view text) {
  return iam::parse_principal(text, context.project_named(context.subject));
}

Task<> create_principal(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  std::string name;
  fields.require("name", name);
  const std::string id = principal_named(context, name);
  const iam::QuotaChange quota = take_quota(fields);
  fields.require_no_others();
  const std::function plan = [&] { return iam::create_principal(context.caller, id, quota); };
  co_await commit_and_show(context, 201, plan);
}

Task<> set_principal_quota(Context& context) {
  const std::string id = principal_named(context, context.part);
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  const iam::QuotaChange quota = take_quota(fields);
  fields.require_no_others();
  const std::function plan = [&] { return iam::set_principal_quota(context.caller, id, quota); };
  co_await commit_and_show(context, 200, plan);
}

Task<> remove_principal(Context& context) {
  const std::string id = principal_named(context, context.part);
  const std::function plan = [&] { return iam::remove_principal(context.caller, id); };
  const iam::Change change =
      co_await context.services.iam.commit(context.caller, plan, iam::Service::Kind::takes_away);
  const boost::json::object object = object_of_record(context.caller.directory(), change.removed.front());
  co_await send_object(context, 200, object);
}

Task<> list_grants(Context& context) {
  return send_records<iam::Grant>(context, "grants", readable_project(context, context.subject));
}

struct GrantRequest {
  std::string principal;
  iam::Scope scope;
};

GrantRequest parse_grant(const Context& context, std::string_view text, iam::Rights otherwise) {
  Fields fields(text);
  std::string name;
  fields.require("principal", name);
  GrantRequest request{principal_named(context, name),
                       {context.project_named(context.subject), take_rights(fields).value_or(otherwise)}};
  fields.take("job", request.scope.job);
  fields.require_no_others();
  return request;
}

Task<> add_grant(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const GrantRequest request = parse_grant(context, text, {});
  const std::function plan = [&] { return iam::grant(context.caller, request.principal, request.scope); };
  co_await commit_and_show(context, 200, plan);
}

Task<> withdraw_grant(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const GrantRequest request = parse_grant(context, text, iam::kAllRights);
  const std::function plan = [&] { return iam::withdraw(context.caller, request.principal, request.scope); };
  co_await context.services.iam.commit(context.caller, plan, iam::Service::Kind::takes_away);
  co_await context.reply.no_content();
}

// Whoever may share must see what is shared, though it may not read the rest of the project.
Task<> list_shares(Context& context) {
  const std::string project = context.project_named(context.subject);
  const bool may_share = context.caller.may(iam::Right::image_share, {project});
  if (may_share) context.caller.directory().project(project);
  return send_records<iam::Share>(context, "shares",
                                  may_share ? project : readable_project(context, context.subject));
}

iam::Share parse_share(const Context& context, std::string_view text) {
  Fields fields(text);
  std::string image;
  std::string to;
  fields.require("image", image);
  fields.require("to", to);
  fields.require_no_others();
  context.caller.deed.subject = image;
  const std::string_view name = image::split_project(image).rest;
  iam::Share share{context.images.project_of(image), iam::kEveryImage, context.project_named(to)};
  if (name == iam::kEveryImage) return share;
  const image::Reference reference = image::parse_reference(name);
  if (reference.repository.empty() || reference.project)
    throw Error(Code::invalid_argument, "an image is shared by its name, or all by '*'");
  share.image = reference.digest.empty() ? reference.name() : reference.pinned_name();
  return share;
}

Task<> share_image(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const iam::Share share = parse_share(context, text);
  if (share.image != iam::kEveryImage) {
    const std::string stored =
        context.images.own(iam::shown(share.owner) + "::" + share.image, iam::Right::image_share);
    co_await node::find_image(context.services, stored);
  }
  const std::function plan = [&] { return iam::share(context.caller, share.owner, share.image, share.to); };
  co_await commit_and_show(context, 200, plan);
}

Task<> unshare_image(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const iam::Share share = parse_share(context, text);
  const std::function plan = [&] { return iam::unshare(context.caller, share.owner, share.image, share.to); };
  co_await context.services.iam.commit(context.caller, plan, iam::Service::Kind::takes_away);
  co_await context.reply.no_content();
}

constexpr std::array kPolicyRoutes{
    Route{"GET", "v1/projects/*/principals", "", list_principals, kByItsSubject},
    Route{"POST", "v1/projects/*/principals", "", create_principal, kByItsSubject, "principal.create"},
    Route{"DELETE", "v1/projects/*/principals/*", "", remove_principal, kByItsSubject, "principal.remove"},
    Route{"PATCH", "v1/projects/*/principals/*/quota", "", set_principal_quota, kByItsSubject,
          "principal.quota"},
    Route{"GET", "v1/projects/*/grants", "", list_grants, kByItsSubject},
    Route{"POST", "v1/projects/*/grants", "", add_grant, kByItsSubject, "policy.grant"},
    Route{"POST", "v1/projects/*/grants/withdraw", "", withdraw_grant, kByItsSubject, "policy.withdraw"},
    Route{"GET", "v1/projects/*/shares", "", list_shares, kByItsSubject},
    Route{"POST", "v1/shares", "", share_image, kByItsSubject, "image.share"},
    Route{"POST", "v1/shares/withdraw", "", unshare_image, kByItsSubject, "image.unshare"},
};

}  // namespace

std::span<const Route> policy_routes() { return kPolicyRoutes; }

}  // namespace dsec::api
