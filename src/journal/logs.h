#pragma once

#include <array>
#include <list>
#include <mutex>
#include <set>
#include <unordered_map>

#include "async/io.h"
#include "async/loop.h"
#include "journal/log.h"

namespace dsec::journal {

// The [log] table of a node's config.
struct Settings {
  uint64_t size_mb = 64;     // Of one log.
  uint64_t ended_mb = 8192;  // Of all those that have been closed.
  double keep = 24 * 3600;   // Seconds from its closing.

  bool operator==(const Settings&) const = default;
};

// A directory of logs, which removes those that have been closed for long enough. It lives on the loop's
// thread, and must outlive its logs.
class Logs {
 public:
  Logs(async::Loop& loop, const std::string& path, const Settings& settings);

  // One that takes entries: a new one, or one that an earlier node had open.
  std::shared_ptr<Log> open(const std::string& id, bool is_new);

  // That one, or else one that only answers. It is not removed while it is held. The second loads it.
  std::shared_ptr<Log> hold(const std::string& id);
  async::Task<std::shared_ptr<Log>> find(const std::string& id);

  // As JSON Lines. Each has the field `sandbox`, if one is given. False if there is no such log.
  async::Task<bool> send(const std::string& id, async::Output& output, const std::string& sandbox = {});

  // Shows each entry on a thread, without its long contents.
  async::Task<> skim(const std::string& id, const std::function<void(const Entry&)>& look);

  // For a log that comes from another node: a file with no name, and its taking the place of any log of that
  // id. The first may be called on any thread.
  Fd make_draft() const;
  async::Task<> take_in(const std::string& id, int draft);

  async::Task<> remove(const std::string& id);  // One that is closed, or missing.

  // Runs until stop(). Logs that have not been opened by its start count as closed.
  async::Task<> sweep();

  void stop();  // Also cancels the work of keyed operations.

  const Settings& settings() const { return settings_; }
  int directory() const { return directory_.get(); }

 private:
  friend class Log;

  struct Closed {
    double at;
    uint64_t bytes;
  };

  class Running {
   public:
    explicit Running(Logs& all);
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() { all_.running_.erase(&stop); }

    async::Cancellation stop;

   private:
    Logs& all_;
  };

  async::Pool& writer_of(const std::string& id);
  void write_soon(const std::string& id);
  async::Task<> write_beginnings();
  void forget(const std::string& id);
  void note_end(const std::string& id);
  void note_closed(const std::string& id);
  void unlist(const std::string& id);
  std::optional<std::string> take_due();
  async::Duration remove_those_due();  // Gives the time until the next is.

  async::Loop& loop_;
  Settings settings_;
  Fd directory_;
  std::unordered_map<std::string, std::weak_ptr<Log>> held_;
  std::set<async::Cancellation*> running_;
  std::set<std::string> with_beginnings_;
  async::Event has_closed_one_;
  async::Event is_stopped_;

  std::mutex mutex_;  // Of these three.
  std::unordered_map<std::string, Closed> closed_;
  std::set<std::pair<double, std::string>> by_age_;
  uint64_t closed_bytes_ = 0;

  // A log is written by one of these alone, so in order.
  std::array<async::Pool, 4> writers_{async::Pool(1), async::Pool(1), async::Pool(1), async::Pool(1)};
  async::Pool readers_{4};
};

}  // namespace dsec::journal
