#pragma once

#include <list>
#include <map>
#include <string>

namespace dsec::node {

// Jobs take turns, and each job's items keep their order.
template <typename Item>
class FairQueue {
 public:
  using Place = typename std::list<Item>::iterator;

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }

  Place push(const std::string& job, Item item) {
    const auto [found, is_new] = by_job_.try_emplace(job);
    if (is_new) found->second = turns_.insert(turns_.end(), {job, {}});
    ++size_;
    return found->second->items.insert(found->second->items.end(), std::move(item));
  }

  Item pop() {
    const auto line = turns_.begin();
    Item item = std::move(line->items.front());
    turns_.splice(turns_.end(), turns_, line);
    take_out(line, line->items.begin());
    return item;
  }

  // It must be there.
  void erase(const std::string& job, Place place) { take_out(by_job_.at(job), place); }

 private:
  struct Line {
    std::string job;
    std::list<Item> items;
  };
  using Turn = typename std::list<Line>::iterator;

  void take_out(Turn line, Place item) {
    line->items.erase(item);
    --size_;
    if (!line->items.empty()) return;
    by_job_.erase(line->job);
    turns_.erase(line);
  }

  std::list<Line> turns_;
  std::map<std::string, Turn> by_job_;
  size_t size_ = 0;
};

}  // namespace dsec::node
