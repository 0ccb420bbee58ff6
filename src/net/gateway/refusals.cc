#include "net/gateway/refusals.h"

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <chrono>
#include <map>

#include "net/protocol.h"

namespace dsec::net {

void Refusals::add(Refusal refusal) {
  const double now =
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  auto entry = std::ranges::find(entries_, refusal, &Entry::refusal);
  if (entry == entries_.end()) {
    if (entries_.size() == kMostRefusals) make_room();
    entry = entries_.insert(entries_.end(), {std::move(refusal), 0, now});
  }
  ++entry->count;
  entry->last_at = now;
}

// The first half of that kind stays, and the second holds the latest.
void Refusals::make_room() {
  std::map<std::pair<Refusal::Cause, std::string_view>, std::vector<ptrdiff_t>> places;
  for (ptrdiff_t place = 0; const Entry& each : entries_)
    places[{each.refusal.cause, each.refusal.protocol}].push_back(place++);
  const auto& commonest =
      std::ranges::max_element(places, {}, [](const auto& kind) { return kind.second.size(); })->second;
  entries_.erase(entries_.begin() + commonest[commonest.size() / 2]);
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
