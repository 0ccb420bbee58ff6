#pragma once

#include "async/pool.h"
#include "async/turnstile.h"
#include "iam/database.h"
#include "iam/ledger.h"
#include "iam/open_calls.h"

namespace dsec::iam {

// A node's projects, tokens and quotas. Questions are answered from memory, and changes go to the disk first.
// It lives on the loop's thread.
class Service {
 public:
  Service(async::Loop& loop, Database& database);

  const Directory& directory() const { return directory_; }
  Ledger& ledger() { return ledger_; }
  OpenCalls& open_calls() { return open_calls_; }

  // Changes take turns, so each is planned on what all before it have left. The caller's deed is stored with
  // it.
  async::Task<Change> commit(Caller& caller, const std::function<Change()>& plan);

  // Stores the caller's deed, unless a commit has.
  async::Task<> record(Caller& caller, const std::optional<Error>& failure);

  async::Task<std::vector<Deed>> history(const std::string& project, int64_t before, int64_t most);

  void stop() { open_calls_.stop(); }

 private:
  Deed sign(const Caller& caller) const;

  Database& database_;
  Directory directory_;
  Ledger ledger_{directory_};
  OpenCalls open_calls_;
  async::Turnstile turns_{1};
  async::Pool disk_{1};
  double prunes_at_ = 0;
};

}  // namespace dsec::iam
