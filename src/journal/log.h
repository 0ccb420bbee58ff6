#pragma once

#include <functional>
#include <map>
#include <memory>

#include "async/cancellation.h"
#include "async/event.h"
#include "async/pool.h"
#include "async/turnstile.h"
#include "journal/file.h"

namespace dsec::journal {

class Logs;

// One sandbox's operations, and the keys that have run. What a call here has returned from survives the death
// of the node. It lives on the loop's thread, and comes from Logs.
class Log {
 public:
  static constexpr size_t kMostKeys = 100'000;

  Log(Logs& all, std::string id, bool is_new);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  async::Task<> load();  // Before any other call.
  bool is_empty() const { return last_number_ == 0; }

  // For an operation with no key, which goes on whatever becomes of its entry. The number is 0 for one that
  // is only counted. These never throw.
  uint64_t begin(Operation operation);
  async::Task<> end(uint64_t number, const Outcome& outcome);

  // Does the work unless the operation's key has run or is running, and gives the outcome of the one run. The
  // work is cancelled only when the node stops. A run that was cut off so is `is_repeat` the next time.
  using Work = std::function<async::Task<>(bool is_repeat, Outcome& outcome, async::Cancellation& stop)>;
  async::Task<std::shared_ptr<const Outcome>> once(const Operation& operation, const Work& work,
                                                   const async::Cancellation& hangup);

  // For one that is recorded when it is over. Throws if it can't be, and with a key if it can't be whole.
  async::Task<> add(const Operation& operation, const Outcome& outcome);

  // These are of operations with a key, in the order of their entries.
  std::vector<std::string> keys() const;
  std::vector<std::string> unfinished_keys() const;
  bool has_key(const std::string& key) const { return keys_.contains(key); }
  const std::string& fingerprint_of(const std::string& key) const { return keys_.at(key).place.fingerprint; }
  async::Task<Entry> read(const std::string& key, uint64_t most_kept = UINT64_MAX);

  async::Task<uint64_t> size();  // With all that has been begun.
  bool has_room_for(uint64_t bytes) const;

  // From now on it only answers.
  void close();

 private:
  struct Run {
    async::Event is_over;
    std::shared_ptr<const Outcome> outcome;
  };
  struct Keyed {
    Place place;
    bool has_ended = false;  // Perhaps with no record of it.
    std::shared_ptr<Run> run;
  };
  struct Beginning {
    Operation operation;
    Record record;
  };
  struct Tail;

  bool has_room_for_contents(uint64_t bytes) const;
  Record fit(uint64_t number, const auto& half);
  void count_as_dropped();
  void write_beginnings();
  async::Task<uint64_t> append(std::span<const Record> records);
  async::Task<std::shared_ptr<const Outcome>> recall(const std::string& key, uint64_t at);
  async::Task<> run(const Operation& operation, const Work& work, Keyed& keyed, Outcome& outcome);

  friend class Logs;

  Logs& all_;
  std::string id_;
  async::Pool& thread_;
  std::shared_ptr<Tail> tail_;  // That thread's.
  async::Turnstile loading_{1};
  bool is_loaded_;
  bool is_closed_ = false;
  uint64_t last_number_ = 0;
  uint64_t bytes_ = 0;
  std::map<std::string, Keyed> keys_;
  std::map<uint64_t, std::shared_ptr<Beginning>> unwritten_;  // By number.
};

}  // namespace dsec::journal
