#pragma once

#include <functional>
#include <set>
#include <tuple>
#include <unordered_map>

#include "base/clock.h"
#include "base/error.h"
#include "iam/records.h"
#include "iam/table.h"

namespace dsec::iam {

enum class TokenState { active, expired, revoked };

struct TokenLife {
  TokenState state = TokenState::revoked;
  double ends_at = 0;  // The soonest of its own end and its makers'.
};

// All the records, in memory, and what follows from them. Nothing that is given is ever copied to its
// receiver: each question walks up to the givers, so what they have lost is lost below at once.
//
// Pointers last until the next change. For one thread.
class Directory {
 public:
  // With those under it, a project of the root holds so many, and each deeper one half as many as its parent.
  // So none can take all its parent's.
  static constexpr size_t kMostRecordsInProject = 100'000;
  static constexpr size_t kMostRecords = 500'000;

  Directory() { put(Project()); }

  void apply(const Change& change);
  std::optional<Error> find_lack_of_room(const Change& change) const;

  template <typename Kind>
  const Table<Kind>& all() const {
    return std::get<Table<Kind>>(tables_);
  }

  // These two throw Code::not_found.
  const Project& project(const std::string& path) const;
  const Principal& principal(const std::string& id) const;

  const Token* token(const std::string& id) const;
  const Token* token_with_hash(const std::string& hash) const;

  // The token, its maker and so on. Empty if one of them is gone.
  std::vector<const Token*> ancestry_of(const std::string& token) const;

  TokenLife life_of(const std::string& token) const;
  double next_expiry() const;  // Of any token. Until then only a change can alter an answer.

  // What all these principals hold there.
  Rights common_rights(const std::vector<std::string>& principals, const Place& place) const;
  Rights rights_of(const Chain& giver, const Place& place) const;  // None once its token has ended.
  Rights rights_in_force(const Grant& grant) const;

  // The least of all the limits on what it owns.
  Amounts quota_of(const Owner& owner) const;

  bool is_in_force(const Share& share) const;
  bool is_shared(const std::string& owner, const std::string& image, const std::string& viewer) const;
  bool shares_anything(const std::string& owner, const std::string& viewer) const;

  std::function<double()> now = unix_now;

 private:
  template <typename Kind>
  void put(const Kind& record);
  template <typename Kind>
  void erase(const Kind& record);

  std::tuple<Table<Project>, Table<Principal>, Table<Grant>, Table<Share>, Table<Token>> tables_;
  std::unordered_map<std::string, const Token*> tokens_by_id_;
  std::unordered_map<std::string, const Token*> tokens_by_hash_;
  std::unordered_map<std::string, size_t> counts_;  // By project, with those under it.
  std::multiset<double> expiries_;

  // The answers of common_rights(), which a listing asks for again and again.
  mutable std::unordered_map<std::string, Rights> answers_;
  mutable double answers_expire_at_ = 0;
};

}  // namespace dsec::iam
