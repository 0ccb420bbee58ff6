#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>
#include <string>

namespace dsec::image {

// Lets one thread at a time work on each key.
class KeyedMutex {
 public:
  class Lock {
   public:
    // `while_waiting` is called ten times a second, and may throw to give up.
    Lock(
        KeyedMutex& owner, std::string key, const std::function<void()>& while_waiting = [] {})
        : owner_(owner), key_(std::move(key)) {
      while (!owner_.take(key_)) while_waiting();
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      const std::lock_guard lock(owner_.mutex_);
      owner_.taken_.erase(key_);
      owner_.freed_.notify_all();
    }

   private:
    KeyedMutex& owner_;
    std::string key_;
  };

 private:
  bool take(const std::string& key) {
    std::unique_lock lock(mutex_);
    return freed_.wait_for(lock, std::chrono::milliseconds(100), [&] { return taken_.insert(key).second; });
  }

  std::mutex mutex_;
  std::condition_variable freed_;
  std::set<std::string> taken_;
};

}  // namespace dsec::image
