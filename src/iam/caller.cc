#include "iam/caller.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace dsec::iam {

Rights Confinement::at(const Place& place) const {
  const Rights anywhere{Right::image_read, Right::image_pull};
  if (place.project != project || (!place.is_any_job && place.job != job)) return anywhere;
  if (!place.sandbox)
    return anywhere |
           Rights{Right::sandbox_create, Right::sandbox_read, Right::sandbox_network, Right::fncall_run};
  return place.rollout == rollout ? Rights::from_to(Right::sandbox_create, Right::log_read) : Rights();
}

Caller::Caller(const Directory& directory, std::string token)
    : directory_(directory), token_(std::move(token)) {
  if (is_administrator()) return;
  if (const Token* const own = directory.token(token_)) hash_ = own->hash;
  require_alive();
  for (const Token* const each : directory.ancestry_of(token_)) {
    chain_.tokens.push_back(each->id);
    if (std::ranges::count(chain_.principals, each->principal) == 0)
      chain_.principals.push_back(each->principal);
  }
  project_ = directory.token(token_)->project();
}

void Caller::confine_to(const Confinement& confinement) {
  project_ = confinement.project;
  confinement_ = confinement;
}

void Caller::require_alive() const {
  if (token_.empty()) return;
  const TokenLife life = directory_.life_of(token_);
  if (life.state == TokenState::revoked) throw Error(Code::unauthenticated, "this token has been revoked");
  if (directory_.token(token_)->hash != hash_)
    throw Error(Code::unauthenticated, "this token has got a new secret");
  if (life.state == TokenState::expired)
    throw Error(Code::unauthenticated, "this token expired at " + format_utc(life.ends_at));
}

void Caller::work_in(const std::string& project) {
  if (project == project_) return;
  if (confinement_) throw Error(Code::permission_denied, "a worker stays in its rollout's project");
  if (rights_at(Place::anywhere_in(project)).empty()) {
    throw Error(
        Code::permission_denied,
        fmt::format("this token is for the project {}, and has no right in {}; paths begin at the root",
                    quote(shown(project_)), quote(shown(project))));
  }
  project_ = directory_.project(project).path;
}

std::optional<std::string> Caller::job_for(const std::optional<std::string>& asked) const {
  if (confinement_ && !asked) return confinement_->job;
  const Token* const token = directory_.token(token_);
  return asked || token == nullptr ? asked : token->scope.job;
}

Rights Caller::rights_at(const Place& place) const {
  Rights rights = confinement_ ? confinement_->at(place) : kAllRights;
  if (token_.empty()) return rights;
  for (const Token* const token : directory_.ancestry_of(token_)) rights = rights & token->scope.at(place);
  return rights.empty() ? rights : rights & directory_.rights_of(chain_, place);
}

std::string Caller::explain_lack(Rights lacking, const Place& place) const {
  if (confinement_ && !(lacking - confinement_->at(place)).empty())
    return "a worker may use only its own sandboxes";
  const Token& token = *directory_.token(token_);
  const Scope& scope = token.scope;
  if ((lacking - scope.at(place)).empty()) {
    const auto is_given = [&](const Place& where) {
      return (lacking - directory_.common_rights({token.principal}, where)).empty();
    };
    if (is_given(place)) return "whoever made the token no longer holds that";
    if (is_given(Place::anywhere_in(place.project)))
      return "the policy gives that to " + quote(token.principal) + " only for another job";
    return "the policy does not give that to " + quote(token.principal);
  }
  if (!(lacking - scope.rights).empty() && is_within(place.project, scope.project))
    return "it was made with " + describe(scope.rights);
  if (place.project != scope.project)
    return "it is for the project " + quote(shown(scope.project)) +
           (scope.is_narrow() ? " alone" : ", and paths begin at the root");
  return scope.sandboxes.empty() ? "it is only for the job " + quote(scope.job.value_or(""))
                                 : "it is only for some sandboxes";
}

void Caller::require_all(Rights rights, const Place& place) const {
  const Rights lacking = rights - rights_at(place);
  if (lacking.empty()) return;
  require_alive();
  const std::string what = place.sandbox ? "on the sandbox " + quote(*place.sandbox)
                           : place.job   ? fmt::format("for the job {} of the project {}", quote(*place.job),
                                                       quote(shown(place.project)))
                                         : "in the project " + quote(shown(place.project));
  throw Error(Code::permission_denied, fmt::format("this token lacks the right {} {}: {}", describe(lacking),
                                                   what, explain_lack(lacking, place)));
}

void Caller::require(Right right, const Place& place) {
  if (!is_administrator()) keep_requiring([this, right, place] { require_all({right}, place); });
}

void Caller::keep_requiring(std::function<void()> check) {
  check();
  checks_.push_back(std::move(check));
}

std::optional<Error> Caller::find_lapse() const try {
  require_alive();
  for (const auto& check : checks_) check();
  return std::nullopt;
} catch (const Error& error) {
  return error;
}

}  // namespace dsec::iam
