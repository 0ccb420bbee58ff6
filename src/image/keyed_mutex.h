#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>

namespace dsec::image {

// Lets one thread at a time work on each key.
class KeyedMutex {
 public:
  class Lock {
   public:
    Lock(KeyedMutex& owner, std::string key) : owner_(owner), key_(std::move(key)) {
      std::unique_lock lock(owner_.mutex_);
      owner_.freed_.wait(lock, [&] { return owner_.taken_.insert(key_).second; });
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
  std::mutex mutex_;
  std::condition_variable freed_;
  std::set<std::string> taken_;
};

}  // namespace dsec::image
