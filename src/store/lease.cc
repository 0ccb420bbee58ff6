#include "store/lease.h"

#include <chrono>
#include <condition_variable>
#include <ctime>

#include "base/text.h"

namespace dsec::store {
namespace {

constexpr double kRenewalsInLife = 8;

// The store's clock goes on while this host is suspended, and so does this one.
double now() {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

}  // namespace

Lease::Lease(std::shared_ptr<Objects> objects, const std::string& directory, std::vector<std::string> packs,
             int64_t life)
    : objects_(std::move(objects)),
      key_(directory + "/" + random_hex(32)),
      record_{.entry = {.packs = std::move(packs)}, .life = life},
      ends_at_(now() + static_cast<double>(life)) {
  renew();
  renewer_ = std::jthread([this](const std::stop_token& stop) { keep_renewing(stop); });
}

Lease::~Lease() { end(); }

bool Lease::end() {
  renewer_ = {};
  try {
    if (!is_left_.exchange(true)) objects_->remove(key_);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

bool Lease::lasts(double seconds) const { return now() + seconds < ends_at_; }

void Lease::renew() {
  const std::lock_guard lock(writing_);
  const double began_at = now();
  write_record(*objects_, key_, record_);
  if (lasts(0)) ends_at_ = began_at + static_cast<double>(record_.life);
}

void Lease::narrow_to(std::vector<std::string> packs) {
  std::unique_lock lock(writing_);
  record_.entry.packs = std::move(packs);
  lock.unlock();
  renew();
}

void Lease::keep_renewing(const std::stop_token& stop) {
  const std::chrono::duration<double> interval(static_cast<double>(record_.life) / kRenewalsInLife);
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  while (!stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    try {
      renew();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): lasts() tells.
    }
  }
}

}  // namespace dsec::store
