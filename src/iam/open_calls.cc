#include "iam/open_calls.h"

#include <algorithm>

namespace dsec::iam {
namespace {

constexpr std::chrono::milliseconds kLeastGap(250);  // So that a stream of changes can't keep the loop busy.
constexpr double kLongestSleep = 60;                 // Expiries go by a clock that may be set.

}  // namespace

OpenCalls::Entry::Entry(OpenCalls& all, const Caller& caller, std::function<void(const Error&)> end)
    : all_(all),
      caller_(caller),
      end_(std::move(end)),
      place_(all.entries_.insert(all.entries_.end(), this)) {
  if (all.is_asleep_) all.is_due_.set();
}

async::Task<> OpenCalls::watch(const Directory& directory) {
  while (!is_stopped_.is_set()) {
    is_due_.clear();
    const double next_expiry = directory.next_expiry();
    for (Entry* const entry : entries_) {
      const std::optional<Error> lapse = entry->end_ ? entry->caller_.find_lapse() : std::nullopt;
      if (lapse) std::exchange(entry->end_, nullptr)(*lapse);
    }
    co_await is_stopped_.wait(kLeastGap);
    is_asleep_ = entries_.empty();
    const async::Duration time =
        is_asleep_ ? async::kForever
                   : async::from_seconds(std::min(next_expiry - directory.now(), kLongestSleep));
    co_await is_due_.wait(time);
    is_asleep_ = false;
  }
}

void OpenCalls::stop() {
  is_stopped_.set();
  is_due_.set();
}

}  // namespace dsec::iam
