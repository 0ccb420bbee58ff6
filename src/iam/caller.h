#pragma once

#include <functional>
#include <optional>

#include "base/error.h"
#include "iam/directory.h"

namespace dsec::iam {

// What a rollout's worker is held to, beside the rights of the token that submitted it.
struct Confinement {
  std::string project;
  std::string job;
  std::string rollout;

  Rights at(const Place& place) const;
};

// Whoever makes one call. Every answer is as of the moment that it is asked for. For the directory's thread.
class Caller {
 public:
  // An empty `token` is the administrator. Throws Code::unauthenticated for one that has ended.
  Caller(const Directory& directory, std::string token);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  // The project that names of jobs and images are in, and new things go to. At first it is the token's.
  const std::string& project() const { return project_; }
  void work_in(const std::string& project);

  void confine_to(const Confinement& confinement);
  const std::optional<Confinement>& confinement() const { return confinement_; }
  std::string rollout() const { return confinement_ ? confinement_->rollout : ""; }

  // The job that was asked for, or else the one that its token is for, so that a tool needn't know of jobs.
  std::optional<std::string> job_for(const std::optional<std::string>& asked) const;

  const Directory& directory() const { return directory_; }
  bool is_administrator() const { return token_.empty() && !confinement_; }
  const std::string& token() const { return token_; }
  const Chain& chain() const { return chain_; }
  Owner as_owner(const std::string& project) const { return {project, chain_.principals}; }
  Owner as_owner() const { return as_owner(project_); }

  Rights rights_at(const Place& place) const;
  bool may(Right right, const Place& place) const { return rights_at(place).has(right); }

  // These throw Code::permission_denied, in the same words whether or not there is such a project. What has
  // been required once must hold for as long as the call lasts.
  void require(Right right, const Place& place);
  void require(Right right) { require(right, {project_}); }
  void require_all(Rights rights, const Place& place) const;
  void keep_requiring(std::function<void()> check);

  // Why the call may not go on, if so.
  std::optional<Error> find_lapse() const;

  Deed deed;  // For the history. Its action is empty unless this call is still to go there.

 private:
  void require_alive() const;
  std::string explain_lack(Rights lacking, const Place& place) const;

  const Directory& directory_;
  std::string token_;
  std::string hash_;  // Of the secret that it came with.
  Chain chain_;
  std::string project_;
  std::optional<Confinement> confinement_;
  std::vector<std::function<void()>> checks_;
};

}  // namespace dsec::iam
