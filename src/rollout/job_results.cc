#include "rollout/job_results.h"

namespace dsec::rollout {
namespace {

constexpr std::chrono::seconds kTimeBetweenLooks(5);

}  // namespace

void JobResults::add(const std::string& tag) {
  if (numbers_.emplace(tag, last_number_ + 1).second) tags_[++last_number_] = tag;
}

void JobResults::forget(const std::string& tag) {
  if (const auto found = numbers_.extract(tag)) tags_.erase(found.mapped());
}

async::Task<> JobResults::look_at_store(bool again) {
  if (looked_at_ && (!again || async::Clock::now() < *looked_at_ + kTimeBetweenLooks)) co_return;
  const std::vector<std::string> tags = co_await shop_.results.tags(job_);
  for (const std::string& tag : tags) {
    if (!is_unfinished_(tag)) add(tag);
  }
  looked_at_ = async::Clock::now();
}

async::Task<JobResults::Page> JobResults::read_after(const std::string& cursor, size_t most) {
  uint64_t last =
      cursor.starts_with(epoch_) ? parse_number<uint64_t>(cursor.substr(epoch_.size())).value_or(0) : 0;
  std::vector<std::string> tags;
  std::vector<uint64_t> numbers;
  for (auto each = tags_.upper_bound(last); each != tags_.end() && tags.size() < most; ++each) {
    numbers.push_back(each->first);
    tags.push_back(each->second);
  }
  Page page{.cursor = cursor};
  if (tags.empty()) co_return page;
  auto found = co_await shop_.results.get(job_, tags);
  for (size_t index = 0; index < found.size(); ++index) {
    last = numbers[index];
    if (found[index]) {
      page.results.push_back(std::move(*found[index]));
    } else {
      forget(tags[index]);
    }
  }
  page.cursor = epoch_ + std::to_string(last);
  page.left = std::distance(tags_.upper_bound(last), tags_.end());
  co_return page;
}

async::Task<> JobResults::acknowledge(std::vector<std::string> tags) {
  co_await shop_.results.remove(job_, tags);
  for (const std::string& tag : tags) forget(tag);
}

}  // namespace dsec::rollout
