#pragma once

#include <algorithm>

#include "iam/caller.h"

// The rules of management. Each function checks that the caller may do a thing, and returns the change that
// does it, with the record that the call is about last among those put. It changes nothing but the caller's
// deed. Paths and principals come parsed.
namespace dsec::iam {

// Makes the missing projects above it too.
Change create_project(Caller& caller, const std::string& path, const QuotaChange& quota);
Change set_project_quota(Caller& caller, const std::string& path, const QuotaChange& quota);
Change remove_project(Caller& caller, const std::string& path);  // With all the records in and under it.
void require_removable(Caller& caller, const std::string& path);

Change create_principal(Caller& caller, const std::string& id, const QuotaChange& quota);
Change set_principal_quota(Caller& caller, const std::string& id, const QuotaChange& quota);
Change remove_principal(Caller& caller, const std::string& id);

Change grant(Caller& caller, const std::string& principal, const Scope& scope);
Change withdraw(Caller& caller, const std::string& principal, const Scope& scope);  // No job means any.

Change share(Caller& caller, const std::string& owner, const std::string& image, const std::string& to);
Change unshare(Caller& caller, const std::string& owner, const std::string& image, const std::string& to);

struct TokenRequest {
  std::string project;
  std::optional<std::string> principal;
  std::optional<Rights> rights;
  std::optional<std::string> job;
  std::vector<std::string> sandboxes;
  std::optional<double> expires_in;
  std::string note;
};

inline constexpr std::string_view kSecretPrefix = "dsec_";
std::string new_secret();
Change create_token(Caller& caller, const TokenRequest& request, const std::string& secret);
Change renew_token(Caller& caller, const std::string& id, std::optional<double> expires_in,
                   const std::optional<std::string>& secret);
Change revoke_token(Caller& caller, const std::string& id);

// Removes those in and under the project that had ended by then, and what was given with them.
Change forget_tokens(const Directory& directory, const std::string& project, double ended_by);

// For the plans themselves.

// Revokes the tokens, and removes the grants and shares, whose chains are `is_lost`.
void take_back(const Directory& directory, const std::string& project,
               const std::function<bool(const Chain&)>& is_lost, Change& change);

std::string describe_losses(size_t tokens, size_t gifts);
void require_valid(const Scope& scope);
void note_deed(Caller& caller, const std::string& project, const std::string& subject,
               std::string detail = {});
std::string describe(const Scope& scope);

inline bool contains(const std::vector<std::string>& all, const std::string& one) {
  return std::ranges::find(all, one) != all.end();
}

}  // namespace dsec::iam
