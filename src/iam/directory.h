#pragma once

#include <functional>
#include <tuple>
#include <unordered_map>

#include "base/clock.h"
#include "iam/records.h"
#include "iam/table.h"

namespace dsec::iam {

// All the records, in memory, and what follows from them. Nothing that is given is ever copied to its
// receiver: each question walks up to the givers, so what they have lost is lost below at once.
//
// Pointers last until the next change. For one thread.
class Directory {
 public:
  // A project's, with those under it; and the node's.
  static constexpr size_t kMostRecordsInProject = 100'000;
  static constexpr size_t kMostRecords = 500'000;

  Directory() { put(Project()); }

  void apply(const Change& change);
  void require_room(const Change& change) const;  // Throws Code::limit_exceeded.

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

  // What all these principals hold there.
  Rights common_rights(const std::vector<std::string>& principals, const Place& place) const;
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
  std::unordered_map<std::string, size_t> counts_;  // By the projects just under the root.
  size_t count_ = 0;
};

}  // namespace dsec::iam
