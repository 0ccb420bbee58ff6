#include "oci/cooldowns.h"

namespace dsec::oci {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kLongHoldRemembered(10);

void Cooldowns::hold(const std::string& host, double seconds, double patience) {
  const Time now = Clock::now();
  const std::lock_guard lock(mutex_);
  std::erase_if(cooldowns_, [&](const auto& entry) { return entry.second.forgotten_at <= now; });
  Hold& hold = cooldowns_[host];
  if (const Time until = now + Seconds(seconds); until > hold.until) {
    hold = {until, seconds > patience ? std::min(until, now + kLongHoldRemembered) : until};
  }
}

double Cooldowns::seconds_left(const std::string& host) {
  const Time now = Clock::now();
  const std::lock_guard lock(mutex_);
  const auto found = cooldowns_.find(host);
  return found == cooldowns_.end() || found->second.forgotten_at <= now ? 0
                                                                        : (found->second.until - now).count();
}

}  // namespace dsec::oci
