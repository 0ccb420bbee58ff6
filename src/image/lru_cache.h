#pragma once

#include <list>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace dsec::image {

// Holds the most recently used values. What it drops goes to the caller, who may want to unlock before
// destroying it. Not safe across threads.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  const Value* find(const std::string& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    items_.splice(items_.begin(), items_, found->second);
    return &found->second->second;
  }

  // `key` must be new.
  std::optional<Value> insert(std::string key, Value value) {
    items_.emplace_front(std::move(key), std::move(value));
    places_.emplace(items_.front().first, items_.begin());
    if (items_.size() <= capacity_) return std::nullopt;
    return take(std::prev(items_.end()));
  }

  template <typename Predicate>
  std::vector<Value> drop_if(Predicate predicate) {
    std::vector<Value> dropped;
    for (auto next = items_.begin(); next != items_.end();) {
      const auto item = next++;
      if (predicate(item->first, item->second)) dropped.push_back(take(item));
    }
    return dropped;
  }

 private:
  using Items = std::list<std::pair<std::string, Value>>;

  Value take(typename Items::iterator item) {
    Value value = std::move(item->second);
    places_.erase(item->first);
    items_.erase(item);
    return value;
  }

  size_t capacity_;
  Items items_;  // The latest first.
  std::unordered_map<std::string_view, typename Items::iterator> places_;
};

}  // namespace dsec::image
