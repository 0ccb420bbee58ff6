#pragma once

#include <list>
#include <map>
#include <memory>

#include "async/cancellation.h"
#include "async/event.h"
#include "iam/directory.h"

namespace dsec::iam {

// What each project and principal has in use, held against its quota. Nothing of it is stored: a node that
// starts charges for what it finds. It lives on the loop's thread.
class Ledger {
 public:
  struct Account {
    Owner owner;
    std::optional<std::string> job;

    auto operator<=>(const Account&) const = default;
  };

  // Counts for as long as it lives.
  class Holding {
   public:
    Holding(Ledger& ledger, Account account) : ledger_(ledger), account_(std::move(account)) {}
    Holding(const Holding&) = delete;
    Holding& operator=(const Holding&) = delete;
    ~Holding() { force({}); }

    const Amounts& amounts() const { return amounts_; }
    void resize(const Amounts& amounts);  // Throws as charge() does, and then stays as it was.
    void force(const Amounts& amounts);   // For what is there already.

   private:
    Ledger& ledger_;
    Account account_;
    Amounts amounts_{};
  };
  using Charge = std::shared_ptr<Holding>;

  // While one lives, nothing new is charged to that project or those under it.
  using Closure = std::shared_ptr<void>;

  explicit Ledger(const Directory& directory) : directory_(directory) {}

  // These two throw Code::quota_exceeded, or Code::not_found if the project is gone.
  Charge charge(const Account& account, const Amounts& need);
  void require_room(const Owner& owner, const Amounts& need) const;
  std::optional<Error> find_refusal(const Owner& owner, const Amounts& need, bool counts_use = true) const;

  Charge force(const Account& account, const Amounts& need);
  Charge try_charge(const Account& account, const Amounts& need);  // Null if it would have to wait.

  // Each owner's are served in order. Null after a cancellation. Throws if it could never fit.
  async::Task<Charge> await_room(const Account& account, const Amounts& need,
                                 async::Cancellation& cancellation);
  void serve_waiters();  // After a quota has changed.

  Closure close(const std::string& project);

  // In a project and those under it. Whoever has nothing in use is left out.
  struct Usage {
    std::map<std::string, Amounts> projects;    // Each with those under it.
    std::map<std::string, Amounts> principals;  // What each made itself.
    std::map<std::string, Amounts> charged;     // With what was made by tokens that came through each.
    std::map<std::pair<std::string, std::string>, Amounts> jobs;  // By project and name.
  };
  Usage usage_within(const std::string& project) const;

  Amounts quota_of(const Owner& owner) const { return directory_.quota_of(owner); }
  const std::map<Account, Amounts>& accounts() const { return accounts_; }

  // What a cluster's other nodes have in use, by a project's path or a principal's id. It counts against
  // quotas, and is no part of a Usage.
  using Totals = std::unordered_map<std::string, Amounts>;
  void count_elsewhere(Totals totals);
  bool has_counted_elsewhere() const { return has_counted_elsewhere_; }
  const Totals& totals() const { return totals_; }  // Its own.

 private:
  struct Waiter;

  void book(const Account& account, const Amounts& difference);

  const Directory& directory_;
  std::map<Account, Amounts> accounts_;
  Totals totals_;
  bool has_counted_elsewhere_ = false;
  Totals elsewhere_;
  std::map<Owner, std::list<Waiter*>> waiters_;
  std::list<std::string> closed_;
};

using JobOfProject = std::pair<std::string, std::optional<std::string>>;

// From pairs of an Account and its Amounts. Jobs with no sandbox are left out.
std::map<JobOfProject, int64_t> sandboxes_by_job(const auto& accounts) {
  std::map<JobOfProject, int64_t> counts;
  for (const auto& [account, amounts] : accounts) {
    if (amounts[kSandboxes] > 0) counts[{account.owner.project, account.job}] += amounts[kSandboxes];
  }
  return counts;
}

}  // namespace dsec::iam
