#include "net/gateway/refusals.h"

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <chrono>

namespace dsec::net {

void Refusals::add(Refusal refusal) {
  const double now =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  auto entry = std::ranges::find(entries_, refusal, &Entry::refusal);
  if (entry == entries_.end()) {
    if (entries_.size() == kMaxEntries) {
      const auto middle = entries_.begin() + kMaxEntries / 2;
      const auto by_rules = std::find_if(middle, entries_.end(), [](const Entry& each) {
        return each.refusal.cause == Refusal::Cause::rules;
      });
      entries_.erase(by_rules == entries_.end() ? middle : by_rules);
    }
    entry = entries_.insert(entries_.end(), {std::move(refusal), 0, now});
  }
  ++entry->count;
  entry->last_at = now;
}

std::string Refusals::to_json() const {
  constexpr auto kCauses = std::to_array<const char*>({"rules", "limit", "unreachable"});
  boost::json::array list;
  for (const auto& [refusal, count, first_at, last_at] : entries_) {
    list.push_back({{"host", refusal.host},
                    {"port", refusal.port == 0 ? nullptr : boost::json::value(refusal.port)},
                    {"protocol", refusal.protocol},
                    {"cause", kCauses.at(static_cast<size_t>(refusal.cause))},
                    {"reason", refusal.reason},
                    {"count", count},
                    {"first_at", first_at},
                    {"last_at", last_at}});
  }
  return boost::json::serialize(list);
}

}  // namespace dsec::net
