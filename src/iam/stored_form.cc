#include "iam/stored_form.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>
#include <boost/mp11/algorithm.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::iam {
namespace {

namespace json = boost::json;

constexpr auto kKinds = std::to_array<std::string_view>({"project", "principal", "grant", "share", "token"});

// Each gives `visit` the stored name and the place of every field.
void visit_fields(Scope& scope, const auto& visit) {
  visit("project", scope.project);
  visit("rights", scope.rights);
  visit("job", scope.job);
  visit("sandboxes", scope.sandboxes);
}

void visit_fields(Chain& giver, const auto& visit) {
  visit("givers", giver.principals);
  visit("givers_tokens", giver.tokens);
}

void visit_fields(Project& project, const auto& visit) {
  visit("path", project.path);
  visit("id", project.id);
  visit("quota", project.quota);
}

void visit_fields(Principal& principal, const auto& visit) {
  visit("id", principal.id);
  visit("quota", principal.quota);
}

void visit_fields(Grant& grant, const auto& visit) {
  visit("id", grant.id);
  visit("principal", grant.principal);
  visit_fields(grant.scope, visit);
  visit_fields(grant.giver, visit);
}

void visit_fields(Share& share, const auto& visit) {
  visit("project", share.owner);
  visit("image", share.image);
  visit("to", share.to);
  visit_fields(share.giver, visit);
}

void visit_fields(Token& token, const auto& visit) {
  visit("id", token.id);
  visit("hash", token.hash);
  visit("principal", token.principal);
  visit_fields(token.scope, visit);
  visit("maker", token.maker);
  visit("note", token.note);
  visit("life", token.life);
  visit("expires_at", token.expires_at);
  visit("revoked_at", token.revoked_at);
}

void visit_record(Record& record, const auto& visit) {
  std::visit(
      [&](auto& each) {
        visit_fields(each, visit);
        visit("created_at", each.created_at);
      },
      record);
}

json::value write_field(const auto& field) { return json::value_from(field); }
json::value write_field(const Rights& rights) { return json::value_from(names_of(rights)); }
json::value write_field(const Amounts& quota) {
  json::object limits;
  for (const ResourceKind& kind : kResources) {
    if (quota[kind.resource] != kUnlimited) limits[kind.name] = quota[kind.resource];
  }
  return limits;
}

template <typename Field>
void read_field(const json::value& value, Field& field) {
  field = json::value_to<Field>(value);
}
void read_field(const json::value& value, Rights& rights) {
  rights = parse_rights(json::value_to<std::vector<std::string>>(value));
}
void read_field(const json::value& value, Amounts& quota) {
  for (const ResourceKind& kind : kResources) {
    if (const auto* const limit = value.as_object().if_contains(kind.name))
      quota[kind.resource] = limit->as_int64();
  }
}

}  // namespace

std::string stored_key(const Record& record) {
  const auto place = [](const auto& each) { return shown(each.project()) + " " + each.key(); };
  return std::string(kKinds.at(record.index())) + " " + std::visit(place, record);
}

std::string stored_value(const Record& record) {
  json::object object;
  Record copy = record;
  visit_record(copy, [&](const char* name, const auto& field) { object[name] = write_field(field); });
  return json::serialize(object);
}

Record parse_stored(std::string_view key, std::string_view value) try {
  const size_t kind = std::ranges::find(kKinds, key.substr(0, key.find(' '))) - kKinds.begin();
  if (kind == kKinds.size()) throw Error(Code::unreadable_data, "its kind is unknown");
  Record record;
  boost::mp11::mp_with_index<kKinds.size()>(kind, [&](auto index) { record.emplace<index>(); });
  const json::value object = json::parse(value);
  visit_record(record, [&](const char* name, auto& field) { read_field(object.at(name), field); });
  return record;
} catch (const std::exception& error) {
  throw Error(Code::unreadable_data, "the record " + quote(key) + " is damaged: " + error.what());
}

Change change_to(const Directory& directory, std::vector<Record> records) {
  std::map<std::string, Record> old;
  boost::mp11::mp_for_each<Record>([&]<typename Kind>(const Kind& /*kind*/) {
    for (const Kind* const each : directory.all<Kind>().within("")) old.emplace(stored_key(*each), *each);
  });
  Change change;
  for (Record& record : records) {
    const auto before = old.extract(stored_key(record));
    if (!before || stored_value(before.mapped()) != stored_value(record))
      change.put.push_back(std::move(record));
  }
  old.erase(stored_key(Project()));
  for (auto& [key, record] : old) change.removed.push_back(std::move(record));
  return change;
}

}  // namespace dsec::iam
