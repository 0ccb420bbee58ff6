#include "backend/vm/spares.h"

#include <algorithm>

#include "base/units.h"

namespace dsec::backend {
namespace {

constexpr std::chrono::minutes kDemandsMemory(10);
constexpr std::chrono::seconds kBurst(10);
constexpr std::chrono::milliseconds kAfterStart(500);  // The cores are the new sandbox's first.
constexpr std::chrono::seconds kAfterFailedSpare(60);
constexpr std::chrono::milliseconds kBetweenPlans(250);
constexpr size_t kMostStartsKept = 1024;
constexpr size_t kMostKinds = 256;
constexpr uint64_t kLeastSpareBytes = 16 * kMiB;

}  // namespace

size_t Spares::Kind::demand() const {
  size_t most = 0;
  for (size_t first = 0, last = 0; last < starts.size(); ++last) {
    while (starts[last] - starts[first] > kBurst) ++first;
    most = std::max(most, last - first + 1);
  }
  return starts.size() < 2 ? 0 : most;
}

std::optional<SandboxParts> Spares::take(const std::string& name, const std::string& image, Maker make) {
  const std::lock_guard lock(mutex_);
  if (budget_bytes_ == 0 || is_closed_ || (kinds_.size() == kMostKinds && !kinds_.contains(name)))
    return std::nullopt;
  std::shared_ptr<Kind>& kind = kinds_[name];
  if (!kind) kind = std::make_shared<Kind>(Kind{image, std::move(make), {}, {}, kLeastSpareBytes});
  kind->starts.push_back(Clock::now());
  if (kind->starts.size() > kMostStartsKept) kind->starts.pop_front();
  kind->make_at = std::max(kind->make_at, Clock::now() + kAfterStart);
  if (!thread_.joinable()) thread_ = std::thread(&Spares::work, this);
  has_changed_.notify_all();
  if (kind->ready.empty()) return std::nullopt;
  SandboxParts spare = std::move(kind->ready.front());
  kind->ready.pop_front();
  return spare;
}

void Spares::forget_if(const std::function<bool(const std::string&)>& is_gone) {
  std::unique_lock lock(mutex_);
  for (const auto& [name, kind] : std::map(kinds_)) {
    lock.unlock();
    const bool forgets = is_gone(kind->image);
    lock.lock();
    if (forgets) kind->starts.clear();
  }
}

// Sets aside those that are too many, and returns the kind of the next to make.
std::shared_ptr<Spares::Kind> Spares::plan(bool is_memory_short) {
  std::vector<std::shared_ptr<Kind>> kinds;
  for (const auto& [name, kind] : kinds_) {
    std::erase_if(kind->starts,
                  [](Clock::time_point start) { return Clock::now() - start > kDemandsMemory; });
    kinds.push_back(kind);
  }
  std::ranges::sort(kinds, std::greater(), [](const auto& kind) {
    return kind->starts.empty() ? Clock::time_point() : kind->starts.back();
  });
  uint64_t left = is_memory_short || is_closed_ ? 0 : budget_bytes_;
  std::shared_ptr<Kind> next;
  for (const auto& kind : kinds) {
    const size_t wanted = std::min<uint64_t>(kind->demand(), left / kind->bytes_each);
    left -= wanted * kind->bytes_each;
    for (; kind->ready.size() > wanted; kind->ready.pop_back())
      unwanted_.push_back(std::move(kind->ready.back()));
    if (!next && kind->ready.size() < wanted && Clock::now() >= kind->make_at) next = kind;
  }
  return next;
}

void Spares::work() {
  for (std::unique_lock lock(mutex_); !is_closed_ || !kinds_.empty();) {
    has_changed_.wait(lock, [&] { return is_closed_ || !kinds_.empty(); });
    lock.unlock();
    const bool is_memory_short = means_.is_memory_short();
    lock.lock();
    const std::shared_ptr<Kind> next = plan(is_memory_short);
    auto unwanted = std::exchange(unwanted_, {});
    auto before = kinds_;  // To let go of a kind is to let go of its image, which may block.
    std::erase_if(kinds_, [&](const auto& each) { return is_closed_ || each.second->starts.empty(); });
    lock.unlock();
    for (const SandboxParts& spare : std::exchange(unwanted, {})) means_.discard(spare);
    before.clear();

    std::optional<SandboxParts> made;
    uint64_t bytes = 0;
    try {
      if (next) bytes = means_.measure(made.emplace(next->make()));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a start that finds none says why.
    }
    lock.lock();
    if (made) {
      next->bytes_each = std::max({bytes, next->ready.empty() ? 0 : next->bytes_each, kLeastSpareBytes});
      next->ready.push_back(std::move(*made));
    } else if (next) {
      next->make_at = Clock::now() + kAfterFailedSpare;
    } else {
      has_changed_.wait_for(lock, kBetweenPlans, [&] { return is_closed_; });
    }
  }
}

void Spares::close() {
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }
  has_changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

}  // namespace dsec::backend
