// The plans for tokens.

#include <fmt/format.h>

#include "base/text.h"
#include "digest/sha256.h"
#include "iam/plans.h"

namespace dsec::iam {
namespace {

constexpr double kDay = 24 * 3600;
constexpr double kUsualLife = 30 * kDay;
constexpr double kLongestLife = 3650 * kDay;
constexpr size_t kMostAncestors = 16;
constexpr size_t kMostNoteBytes = 256;

// What a narrow token gets unasked. One for a sandbox may go to the agent, so it can't grade or open the
// network.
constexpr Rights kForJob = kRightsOnWork | Rights{Right::image_read, Right::image_pull};
constexpr Rights kForSandboxes = Rights::from_to(Right::sandbox_read, Right::sandbox_stop);

double expiry_for(const Directory& directory, const std::string& maker, std::optional<double> expires_in) {
  const double life = expires_in.value_or(kUsualLife);
  if (!(life > 0 && life <= kLongestLife)) {
    throw Error(Code::invalid_argument,
                fmt::format("expires_in must be above 0 and at most 10 years, not {} seconds", life));
  }
  const double expiry = directory.now() + life;
  if (!expires_in || maker.empty()) return expiry;
  const double makers_end = directory.life_of(maker).ends_at;
  if (expiry <= makers_end) return expiry;
  throw Error(Code::permission_denied,
              "a token can't outlast the one that makes it, which expires at " + format_utc(makers_end));
}

// One that manages the project from above hands it over. Any other stays who it is.
std::string choose_principal(const Caller& caller, const std::string& project) {
  const bool hands_over =
      caller.is_administrator() ||
      (home_of(caller.chain().principals.front()) != project && caller.may(Right::project_manage, {project}));
  return hands_over ? parse_principal(kManager, project) : caller.chain().principals.front();
}

void require_right_to_speak_for(Caller& caller, const std::string& principal, const std::string& project) {
  if (principal == actor_of(caller.chain().principals)) return caller.require(Right::token_create, {project});
  caller.require(Right::project_manage, {project});
  if (!is_within(project, home_of(principal))) {
    throw Error(Code::invalid_argument,
                quote(principal) + " can have tokens only for its own project and those under it");
  }
  caller.require(Right::project_manage, {home_of(principal)});
}

Scope scope_for(const Caller& caller, const TokenRequest& request) {
  Scope scope{request.project, {}, request.job, request.sandboxes};
  if (const Token* const maker = caller.directory().token(caller.token())) {
    if (!scope.job) scope.job = maker->scope.job;
    if (scope.sandboxes.empty()) scope.sandboxes = maker->scope.sandboxes;
  }
  Place place{.project = scope.project, .job = scope.job, .is_any_job = !scope.job, .is_any_sandbox = true};
  const Rights usual = !scope.sandboxes.empty() ? kForSandboxes : scope.job ? kForJob : kAllRights;
  scope.rights = request.rights.value_or(usual & caller.rights_at(place));
  if (!request.rights && (scope.rights & (scope.is_narrow() ? kRightsOnWork : kAllRights)).empty())
    caller.require_all(usual, place);
  require_valid(scope);
  caller.require_all(scope.rights, place);
  place.is_any_sandbox = false;
  for (const std::string& id : scope.sandboxes) {
    place.sandbox = id;
    caller.require_all(scope.rights, place);
  }
  return scope;
}

bool is_made_by(const Caller& caller, const Token& token) {
  const auto ancestry = caller.directory().ancestry_of(token.maker);
  return caller.is_administrator() ||
         std::ranges::any_of(ancestry, [&](const Token* each) { return each->id == caller.token(); });
}

// Whoever could not list it hears that there is none.
const Token& find_token(Caller& caller, const std::string& id) {
  caller.deed.subject = id;
  // It may be the secret, so the error doesn't show it.
  if (!id.starts_with("tk-"))
    throw Error(Code::invalid_argument,
                "that is no token's id, which begins with 'tk-'; `dsec whoami` with the secret shows it");
  const Token* const token = caller.directory().token(id);
  const Rights seeing{Right::project_read, Right::project_manage};
  if (token == nullptr || (id != caller.token() && !is_made_by(caller, *token) &&
                           (caller.rights_at({token->project()}) & seeing).empty()))
    throw Error(Code::not_found, "there is no token " + quote(id));
  caller.deed.project = token->project();
  return *token;
}

void remove_gifts(const Directory& directory, const std::string& project,
                  const std::function<bool(const Chain&)>& is_lost, Change& change) {
  for (const Grant* const grant : directory.all<Grant>().within(project)) {
    if (is_lost(grant->giver)) change.removed.emplace_back(*grant);
  }
  for (const Share* const share : directory.all<Share>().within(project)) {
    if (is_lost(share->giver)) change.removed.emplace_back(*share);
  }
}

}  // namespace

std::string new_secret() { return std::string(kSecretPrefix) + random_hex(32); }

Change create_token(Caller& caller, const TokenRequest& request, const std::string& secret) {
  const Directory& directory = caller.directory();
  const std::string& project = request.project;
  note_deed(caller, project, shown(project));
  if (!request.principal && !caller.may(Right::token_create, {project}) &&
      !caller.may(Right::project_manage, {project}))
    caller.require(project == caller.project() ? Right::token_create : Right::project_manage, {project});
  const std::string principal = request.principal.value_or(choose_principal(caller, project));
  require_right_to_speak_for(caller, principal, project);
  directory.project(project);
  if (request.note.size() > kMostNoteBytes) throw Error(Code::limit_exceeded, "note holds at most 256 bytes");
  if (caller.chain().tokens.size() >= kMostAncestors)
    throw Error(Code::limit_exceeded, "a line of tokens, each made by the last, is at most 16 long");

  Change change;
  if (is_manager(principal) && directory.all<Principal>().find(home_of(principal), principal) == nullptr) {
    change.put.emplace_back(Principal{principal, directory.now()});
  } else {
    directory.principal(principal);
  }
  const Token token{.id = "tk-" + random_hex(8),
                    .hash = sha256_hex(secret),
                    .principal = principal,
                    .scope = scope_for(caller, request),
                    .maker = caller.token(),
                    .note = request.note,
                    .created_at = directory.now(),
                    .life = request.expires_in.value_or(kUsualLife),
                    .expires_at = expiry_for(directory, caller.token(), request.expires_in)};
  change.put.emplace_back(token);
  note_deed(
      caller, project, token.id,
      fmt::format("for {}; {}; until {}", principal, describe(token.scope), format_utc(token.expires_at)));
  return change;
}

Change renew_token(Caller& caller, const std::string& id, std::optional<double> expires_in,
                   const std::optional<std::string>& secret) {
  Token token = find_token(caller, id);
  // Only those are sure to hold all that it does.
  if (!is_made_by(caller, token))
    throw Error(Code::permission_denied, "a token is renewed by the one that made it, or by one above that");
  if (caller.directory().life_of(id).state == TokenState::revoked)
    throw Error(Code::invalid_argument, "the token " + id + " has been revoked; make another");
  if (expires_in) {
    token.expires_at = expiry_for(caller.directory(), token.maker, expires_in);
    token.life = *expires_in;
  } else if (!secret) {
    token.expires_at = caller.directory().now() + token.life;
  }
  if (secret) token.hash = sha256_hex(*secret);
  caller.deed.detail = "until " + format_utc(token.expires_at) + (secret ? "; with a new secret" : "");
  return {.put = {token}};
}

Change revoke_token(Caller& caller, const std::string& id) {
  const Token& token = find_token(caller, id);
  if (id != caller.token() && !is_made_by(caller, token))
    caller.require(Right::project_manage, {home_of(token.principal)});
  if (id != caller.token() && contains(caller.chain().tokens, id))
    throw Error(Code::permission_denied, "this token came from " + id + ", and so can't revoke it");
  Change change;
  take_back(
      caller.directory(), token.project(), [&](const Chain& chain) { return contains(chain.tokens, id); },
      change);
  caller.deed.detail = describe_losses(change.put.size(), change.removed.size());
  return change;
}

std::string describe_losses(size_t tokens, size_t gifts) {
  return fmt::format("tokens ended: {}; grants and shares taken back: {}", tokens, gifts);
}

void take_back(const Directory& directory, const std::string& project,
               const std::function<bool(const Chain&)>& is_lost, Change& change) {
  for (const Token* const token : directory.all<Token>().within(project)) {
    Chain chain;
    for (const Token* const each : directory.ancestry_of(token->id)) {
      chain.principals.push_back(each->principal);
      chain.tokens.push_back(each->id);
    }
    if (!token->revoked_at && is_lost(chain))
      std::get<Token>(change.put.emplace_back(*token)).revoked_at = directory.now();
  }
  remove_gifts(directory, project, is_lost, change);
}

Change forget_tokens(const Directory& directory, const std::string& project, double ended_by) {
  const auto is_due = [&](const std::string& id) { return directory.life_of(id).ends_at <= ended_by; };
  const auto is_lost = [&](const Chain& giver) {
    return !giver.tokens.empty() && is_due(giver.tokens.front());
  };
  Change change;
  for (const Token* const token : directory.all<Token>().within(project)) {
    if (is_due(token->id)) change.removed.emplace_back(*token);
  }
  remove_gifts(directory, project, is_lost, change);
  return change;
}

}  // namespace dsec::iam
