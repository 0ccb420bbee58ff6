// The commands that give rights and take them back: grants, shares and tokens.

#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/management.h"
#include "cli/quota_text.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

std::string joined(const json::value& texts) {
  std::string text;
  for (const json::value& each : texts.as_array())
    text.append(text.empty() ? "" : ",").append(each.as_string());
  return text.empty() ? "none" : text;
}

std::string describe_rights(const json::value& record) {
  const std::string given = joined(record.at("rights"));
  const std::string in_force = joined(record.at("in_force"));
  return given == in_force ? given : in_force + " (of " + given + ")";
}

std::string expiry_of(const json::value& token) {
  return format_utc(token.at("expires_at").to_number<double>());
}

std::string narrowing_of(const json::value& token) {
  const size_t sandboxes = token.at("sandboxes").as_array().size();
  if (sandboxes > 0)
    return sandboxes == 1 ? joined(token.at("sandboxes")) : fmt::format("{} sandboxes", sandboxes);
  return token.at("job").is_null() ? "" : "job " + text_at(token, "job");
}

Row grant_row(const json::value& grant) {
  return {text_at(grant, "principal"), text_at(grant, "project"), text_at(grant, "job"),
          text_at(grant, "given_by"), describe_rights(grant)};
}

Row share_row(const json::value& share) {
  return {text_at(share, "image"), text_at(share, "project"), text_at(share, "to"),
          text_at(share, "given_by"),
          share.at("in_force").as_bool() ? "in force" : "its giver has lost the right"};
}

Row token_row(const json::value& token) {
  const bool is_active = token.at("state") == "active";
  return {text_at(token, "id"),
          text_at(token, "project"),
          text_at(token, "principal"),
          text_at(token, "state"),
          expiry_of(token),
          narrowing_of(token),
          text_at(token, "note"),
          is_active ? describe_rights(token) : ""};
}

json::object grant_request(const ManagementOptions& options) {
  json::object request = options.fields;
  request["principal"] = options.name;
  json::array rights;
  for (const std::string& word : options.names) {
    for (const std::string_view right : split(word, ',')) rights.emplace_back(right);
  }
  if (!rights.empty()) request["rights"] = rights;
  return request;
}

// Stdout has only what a script would keep.
int print_token(const json::value& token, const ManagementOptions& options) {
  const char* const wanted = token.at("secret").is_null() ? "id" : "secret";
  print(options.list.json ? format_json(token) : printable(text_at(token, wanted)) + '\n');
  if (::isatty(STDERR_FILENO) == 1)
    report(fmt::format("token {} of {} lasts until {}", text_at(token, "id"), text_at(token, "principal"),
                       expiry_of(token)));
  return 0;
}

std::string token_target(const std::string& id) {
  if (id.empty()) throw Error(Code::invalid_argument, "the token's id is empty");
  return "/v1/tokens/" + escape(id);
}

}  // namespace

int grant_rights(const Client& client, const ManagementOptions& options) {
  client.call("POST", options.target("/grants"), grant_request(options));
  return 0;
}

int withdraw_rights(const Client& client, const ManagementOptions& options) {
  client.call("POST", options.target("/grants/withdraw"), grant_request(options));
  return 0;
}

int list_grants(const Client& client, const ManagementOptions& options) {
  print_listing(client.call("GET", options.target("/grants")).at("grants"), options.list,
                {"PRINCIPAL", "PROJECT", "JOB", "GIVER", "RIGHTS"}, grant_row);
  return 0;
}

int share_image(const Client& client, const ManagementOptions& options) {
  const json::value share =
      client.call("POST", "/v1/shares", {{"image", options.name}, {"to", options.path.value()}});
  if (share.at("image") != "*")
    print(printable(text_at(share, "project") + "::" + text_at(share, "image")) + '\n');
  return 0;
}

int unshare_image(const Client& client, const ManagementOptions& options) {
  client.call("POST", "/v1/shares/withdraw", {{"image", options.name}, {"to", options.path.value()}});
  return 0;
}

int list_shares(const Client& client, const ManagementOptions& options) {
  print_listing(client.call("GET", options.target("/shares")).at("shares"), options.list,
                {"IMAGE", "PROJECT", "TO", "GIVER", "STATE"}, share_row);
  return 0;
}

int create_token(const Client& client, const ManagementOptions& options) {
  return print_token(client.call("POST", options.target("/tokens"), options.fields), options);
}

int list_tokens(const Client& client, const ManagementOptions& options) {
  print_listing(client.call("GET", options.target("/tokens")).at("tokens"), options.list,
                {"ID", "PROJECT", "PRINCIPAL", "STATE", "ENDS", "ONLY", "NOTE", "RIGHTS"}, token_row);
  return 0;
}

int renew_token(const Client& client, const ManagementOptions& options) {
  json::object request = options.fields;
  request["rotate"] = options.rotate;
  return print_token(client.call("POST", token_target(options.name) + "/renew", request), options);
}

int revoke_tokens(const Client& client, const ManagementOptions& options) {
  return call_for_each(options.names, "id", [&](const std::string& id) {
    json::value revoked = client.call("DELETE", token_target(id));
    const auto count = [&](const char* key) { return revoked.at(key).to_number<uint64_t>(); };
    if (count("tokens") > 1 || count("grants") + count("shares") > 0) {
      report(fmt::format("taken back with {} were tokens: {}, grants: {}, shares: {}", id,
                         std::max<uint64_t>(count("tokens"), 1) - 1, count("grants"), count("shares")));
    }
    return revoked;
  });
}

int show_caller(const Client& client, const ManagementOptions& options) {
  const json::value caller = client.call("GET", "/v1/whoami");
  std::vector<Row> rows{{"principal", text_at(caller, "principal")},
                        {"project", text_at(caller, "project")},
                        {"rights", joined(caller.at("rights"))}};
  if (const json::value& token = caller.at("token"); !token.is_null()) {
    if (!narrowing_of(token).empty()) rows.push_back({"only", narrowing_of(token)});
    rows.push_back({"token", text_at(token, "id") + ", until " + expiry_of(token)});
  }
  const std::string quota =
      format_table({with_quota_heading({""}), with_amounts({"quota"}, nullptr, caller.at("quota"))});
  print(options.list.json ? format_json(caller) : format_table(rows) + '\n' + quota);
  return 0;
}

}  // namespace dsec::cli
