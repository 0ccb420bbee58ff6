#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <map>
#include <mutex>

#include "image/description.h"
#include "image/reference.h"

namespace dsec::image {

// What references mean in the shared store. An answer serves for a second, so that a burst of creations
// asks once. Safe across threads.
class SharedNames {
 public:
  using Meaning = std::shared_ptr<const Described>;  // Null for no image.

  explicit SharedNames(store::Catalog& catalog) : catalog_(catalog) {}

  // These three always ask the store. Sorted by name.
  std::vector<Described> look_up(const Reference& reference);
  std::vector<Described> named(const std::string& name);
  std::vector<Described> list();

  // When the store fails or takes seconds, the last answer stands if `will_do` says so. Otherwise "no
  // image" is never an old answer.
  Meaning resolve(const Reference& reference, const std::function<bool(const Meaning&)>& will_do);

  // The last answer, and whether it is still good.
  std::pair<Meaning, bool> last(const Reference& reference);

  // For when the store is away after a restart.
  void remember(const Described& described);

  // After this node has changed that name.
  void forget(const std::string& name);

  // No answer is good any more, but each is still the last.
  void doubt_all();

 private:
  using Clock = std::chrono::steady_clock;

  struct Answer {
    Meaning last;
    Clock::time_point asked_at;          // For `last`.
    std::shared_future<Meaning> coming;  // Of a question that is open.
    Clock::time_point coming_since;
  };

  static void settle(Answer& answer);
  void ask(const Reference& reference, Answer& answer);
  void prune();

  store::Catalog& catalog_;
  std::atomic<Clock::time_point> is_away_until_;  // So that many names don't each wait to find that out.
  std::mutex mutex_;
  std::map<std::string, Answer> answers_;             // By reference.
  std::vector<std::shared_future<Meaning>> dropped_;  // Destroying one would wait for the store.
  size_t prune_at_ = 4096;
};

}  // namespace dsec::image
