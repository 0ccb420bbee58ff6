#include "iam/open_calls.h"

#include <algorithm>

namespace dsec::iam {

OpenCalls::Entry::Entry(OpenCalls& all, const Caller& caller, std::function<void(const Error&)> end)
    : all_(all),
      caller_(caller),
      end_(std::move(end)),
      expires_at_(life_of(caller.directory(), caller.token()).ends_at),
      place_(all.entries_.insert(all.entries_.end(), this)) {
  all.expect(expires_at_);
}

void OpenCalls::expect(double expiry) {
  if (next_expiry_ && *next_expiry_ <= expiry) return;
  next_expiry_ = expiry;
  is_due_sooner_.set();
}

void OpenCalls::review(Entry& entry) {
  if (!entry.end_) return;
  if (const std::optional<Error> lapse = entry.caller_.find_lapse())
    return std::exchange(entry.end_, nullptr)(*lapse);
  entry.expires_at_ = life_of(entry.caller_.directory(), entry.caller_.token()).ends_at;
  expect(entry.expires_at_);
}

void OpenCalls::review(const std::string& project, const Caller& changer) {
  for (Entry* const entry : entries_) {
    const Token* const token = entry->caller_.directory().token(entry->caller_.token());
    const bool is_concerned =
        token == nullptr || is_within(token->project(), project) || is_within(project, token->project());
    if (is_concerned && &entry->caller_ != &changer) review(*entry);
  }
}

async::Task<> OpenCalls::watch_expiries(const Directory& directory) {
  constexpr double kLongestSleep = 60;  // Expiries go by a clock that may be set.
  while (!is_stopped_) {
    const double now = directory.now();
    next_expiry_.reset();
    for (Entry* const entry : entries_) {
      if (entry->end_) entry->expires_at_ <= now ? review(*entry) : expect(entry->expires_at_);
    }
    is_due_sooner_.clear();
    const async::Duration time =
        next_expiry_ ? async::from_seconds(std::min(*next_expiry_ - now, kLongestSleep)) : async::kForever;
    co_await is_due_sooner_.wait(time);
  }
}

void OpenCalls::stop() {
  is_stopped_ = true;
  is_due_sooner_.set();
}

}  // namespace dsec::iam
