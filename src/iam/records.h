#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "iam/amounts.h"
#include "iam/names.h"
#include "iam/rights.h"

// What is stored of who may do what. Each record lies in one project, and has a key there. Times are Unix
// seconds.
namespace dsec::iam {

// Whoever makes a call, and all through whom its token came: the nearest first. Empty for the administrator.
struct Chain {
  std::vector<std::string> principals;  // None comes twice.
  std::vector<std::string> tokens;
};

inline std::string actor_of(const std::vector<std::string>& principals) {
  return principals.empty() ? std::string(kAdministrator) : principals.front();
}

struct Project {
  std::string path;
  std::string id;  // A later project of the same path has another. The root's is empty.
  double created_at = 0;
  Amounts quota = kNoQuota;

  const std::string& project() const { return path; }
  static std::string key() { return {}; }
};

struct Principal {
  std::string id;
  double created_at = 0;
  Amounts quota = kNoQuota;

  std::string project() const { return home_of(id); }
  const std::string& key() const { return id; }
};

// One line of a project's policy. It gives what all its giver's principals still hold, while its giver's
// token lasts.
struct Grant {
  std::string id;
  std::string principal;
  Scope scope;
  Chain giver;
  double created_at = 0;

  const std::string& project() const { return scope.project; }
  std::string key() const { return principal + " " + id; }
};

inline constexpr const char* kEveryImage = "*";

// It stands on the same terms.
struct Share {
  std::string owner;
  std::string image;  // A full name, or kEveryImage.
  std::string to;     // And all the projects under that.
  Chain giver;
  double created_at = 0;

  const std::string& project() const { return owner; }
  std::string key() const { return to + " " + image; }
};

// It has what its scope, its principal and its maker all have, for as long as its maker lasts.
struct Token {
  std::string id;
  std::string hash;  // Of the secret, which is random and so needs no slow hash.
  std::string principal;
  Scope scope;
  std::string maker;  // A token's id, or empty for the administrator.
  std::string note;
  double created_at = 0;
  double life = 0;  // What a renewal gives it.
  double expires_at = 0;
  std::optional<double> revoked_at;

  const std::string& project() const { return scope.project; }
  const std::string& key() const { return id; }
};

using Record = std::variant<Project, Principal, Grant, Share, Token>;

// Done as one, the removals first.
struct Change {
  std::vector<Record> removed;
  std::vector<Record> put;
};

// A management call, as the history has it.
struct Deed {
  int64_t number = 0;
  double at = 0;
  std::string principal;
  std::string token;
  std::string project;
  std::string action;
  std::string subject;
  std::string detail;
  std::optional<std::string> refusal;  // The code of its error.
};

// Whose a sandbox, a call or an image is, and so which quotas it counts against.
struct Owner {
  std::string project;
  std::vector<std::string> principals;  // As in a Chain.

  // Two projects' jobs of one name are not one job.
  std::string queue_for(const std::optional<std::string>& job) const {
    return project + ' ' + job.value_or("");
  }

  auto operator<=>(const Owner&) const = default;
};

}  // namespace dsec::iam
