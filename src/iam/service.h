#pragma once

#include <deque>

#include "async/loop.h"
#include "async/pool.h"
#include "async/turnstile.h"
#include "iam/database.h"
#include "iam/late_calls.h"
#include "iam/ledger.h"
#include "iam/open_calls.h"

namespace dsec::iam {

// Where a cluster keeps the records for all its nodes. Both calls throw Code::unavailable.
class Authority {
 public:
  virtual ~Authority() = default;

  // Returns once the directory has all changes so far, and gives its version.
  virtual async::Task<int64_t> catch_up() = 0;

  // False if that version has been changed since. Otherwise the directory has this change by now.
  virtual async::Task<bool> write(const Change& change, int64_t version) = 0;
};

// A node's projects, tokens and quotas. Questions are answered from memory, and changes go to the disk first.
// It lives on the loop's thread.
class Service {
 public:
  Service(async::Loop& loop, Database& database);

  const Directory& directory() const { return directory_; }
  Ledger& ledger() { return ledger_; }
  OpenCalls& open_calls() { return open_calls_; }

  // Changes take turns, so each is planned on what all before it have left. The caller's deed is stored with
  // it. One that only takes rights away holds even if that fails, since its target may be who has filled the
  // disk.
  enum class Kind { ordinary, takes_away };
  async::Task<Change> commit(Caller& caller, const std::function<Change()>& plan, Kind kind = Kind::ordinary);

  // From now on changes go there, and come back by follow(). The database is a copy, for a start without it.
  void defer_to(Authority& authority) { authority_ = &authority; }
  void follow(Change change);

  // Stores the caller's deed, unless a commit has.
  async::Task<> record(Caller& caller, const std::optional<Error>& failure);

  async::Task<std::vector<Deed>> history(const std::string& project, int64_t before, int64_t most);

  LateCalls& late_calls() { return late_calls_; }

  void stop() { open_calls_.stop(); }

 private:
  struct Write {
    Change change;
    std::optional<Deed> deed;
  };

  Deed sign(const Caller& caller) const;
  async::Task<Change> commit_to_authority(Caller& caller, const std::function<Change()>& plan);
  std::string nearest_project(std::string path) const;
  void forget_tokens(const std::string& project, double ended_by);
  void apply(const Change& change);
  async::Task<> save_the_unsaved();

  Database& database_;
  Authority* authority_ = nullptr;
  Directory directory_;
  Ledger ledger_{directory_};
  OpenCalls open_calls_;
  async::Turnstile turns_{1};
  async::Pool disk_{1};
  std::deque<Write> unsaved_;  // In force, and to be stored before anything else.
  LateCalls late_calls_;
  double prunes_at_ = 0;
};

}  // namespace dsec::iam
