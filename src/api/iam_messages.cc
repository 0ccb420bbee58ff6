#include "api/iam_messages.h"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "api/messages.h"

namespace dsec::api {
namespace {

namespace json = boost::json;

constexpr size_t kRecordsPerTurn = 32;
constexpr auto kTokenStates = std::to_array<const char*>({"active", "expired", "revoked"});

json::value in_units(const iam::ResourceKind& kind, int64_t amount) {
  if (amount == iam::kUnlimited) return nullptr;
  if (kind.parts == 1) return amount;
  return static_cast<double>(amount) / static_cast<double>(kind.parts);
}

json::value list_of(iam::Rights rights) { return json::value_from(iam::names_of(rights)); }

json::object describe_record(const iam::Directory& directory, const iam::Project& project) {
  return {{"path", iam::shown(project.path)},
          {"created_at", project.created_at},
          {"quota", object_of_quota(project.quota)},
          {"effective_quota", object_of_quota(directory.quota_of({project.path}))}};
}

json::object describe_record(const iam::Directory& /*directory*/, const iam::Principal& principal) {
  return {{"id", principal.id},
          {"project", iam::shown(principal.project())},
          {"created_at", principal.created_at},
          {"quota", object_of_quota(principal.quota)}};
}

json::object describe_record(const iam::Directory& directory, const iam::Grant& grant) {
  return {{"project", iam::shown(grant.project())},
          {"principal", grant.principal},
          {"rights", list_of(grant.scope.rights)},
          {"in_force", list_of(directory.rights_in_force(grant))},
          {"job", json::value_from(grant.scope.job)},
          {"given_by", iam::actor_of(grant.giver.principals)},
          {"created_at", grant.created_at}};
}

json::object describe_record(const iam::Directory& directory, const iam::Share& share) {
  return {{"project", iam::shown(share.owner)},
          {"image", share.image},
          {"to", iam::shown(share.to)},
          {"in_force", directory.is_in_force(share)},
          {"given_by", iam::actor_of(share.giver.principals)},
          {"created_at", share.created_at}};
}

json::object describe_record(const iam::Directory& directory, const iam::Token& token) {
  const iam::TokenLife life = directory.life_of(token.id);
  const iam::Rights in_force =
      life.state == iam::TokenState::active
          ? iam::Caller(directory, token.id).rights_at(iam::Place::anywhere_in(token.project()))
          : iam::Rights();
  return {{"id", token.id},
          {"project", iam::shown(token.project())},
          {"principal", token.principal},
          {"state", kTokenStates.at(static_cast<size_t>(life.state))},
          {"rights", list_of(token.scope.rights)},
          {"in_force", list_of(in_force)},
          {"job", json::value_from(token.scope.job)},
          {"sandboxes", json::value_from(token.scope.sandboxes)},
          {"note", token.note},
          {"made_by", token.maker.empty() ? nullptr : json::value(token.maker)},
          {"created_at", token.created_at},
          {"expires_at", life.ends_at},
          {"secret", nullptr}};
}

}  // namespace

iam::QuotaChange take_quota(Fields& fields) {
  // Fields keeps views of them.
  static const auto names = [] {
    std::array<std::string, iam::kResources.size()> all;
    for (const iam::ResourceKind& kind : iam::kResources) all[kind.resource] = kind.quota_name();
    return all;
  }();
  iam::QuotaChange change;
  for (const iam::ResourceKind& kind : iam::kResources) {
    const std::string& name = names[kind.resource];
    const json::value* const given = fields.find(name);
    if (given == nullptr) continue;
    if (!given->is_number() && *given != "unlimited")
      throw Error(Code::invalid_argument, name + " must be a number, or \"unlimited\"");
    change[kind.resource] = given->is_number() ? kind.amount_of(given->to_number<double>()) : iam::kUnlimited;
  }
  return change;
}

std::optional<iam::Rights> take_rights(Fields& fields) {
  std::optional<std::vector<std::string>> names;
  fields.take("rights", names);
  return names ? std::optional(iam::parse_rights(*names)) : std::nullopt;
}

json::object object_of_quota(const iam::Amounts& quota) {
  json::object object;
  for (const iam::ResourceKind& kind : iam::kResources)
    object[kind.quota_name()] = in_units(kind, quota[kind.resource]);
  return object;
}

json::object object_of_amounts(const iam::Amounts& amounts) {
  json::object object;
  for (const iam::ResourceKind& kind : iam::kResources)
    object[kind.name] = in_units(kind, amounts[kind.resource]);
  return object;
}

json::object object_of_record(const iam::Directory& directory, const iam::Record& record) {
  return std::visit([&](const auto& each) { return describe_record(directory, each); }, record);
}

async::Task<> commit_and_show(Context& context, int status, const std::function<iam::Change()>& plan) {
  const iam::Change change = co_await context.services.iam.commit(context.caller, plan);
  const json::object object = object_of_record(
      context.caller.directory(), change.put.empty() ? change.removed.front() : change.put.back());
  co_await send_object(context, status, object);
}

async::Task<> send_object(Context& context, int status, const json::object& object) {
  return context.reply.json(status, json::serialize(object));
}

// It may have 100,000, so others get their turns meanwhile.
async::Task<> send_listing(Context& context, const char* name, std::vector<iam::Record> records) {
  std::string text = fmt::format(R"({{"{}":[)", name);
  for (size_t index = 0; index < records.size(); ++index) {
    if (index > 0) text += ',';
    text += json::serialize(object_of_record(context.caller.directory(), records[index]));
    if (index % kRecordsPerTurn == kRecordsPerTurn - 1) co_await async::yield();
  }
  co_await context.reply.json(200, text + "]}");
}

std::string readable_project(Context& context, std::string_view text) {
  const std::string project = context.project_named(text);
  context.caller.require(iam::Right::project_read, {project});
  return context.caller.directory().project(project).path;
}

}  // namespace dsec::api
