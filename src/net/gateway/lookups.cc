#include "net/gateway/lookups.h"

#include <netdb.h>

#include <algorithm>

namespace dsec::net {
namespace {

using async::Clock;
using async::Task;

constexpr size_t kMaxEntries = 16384;
constexpr size_t kMaxWaiting = 256;  // For each sandbox.
constexpr size_t kMaxAddresses = 8;
constexpr std::chrono::seconds kKeepFailure(1);

Lookups::Result resolve(const std::string& name) {
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(name.c_str(), nullptr, &wanted, &found); error != 0) {
    return {.failure = "the node can't resolve " + name + ": " + ::gai_strerror(error),
            .is_unknown = error == EAI_NONAME || error == EAI_NODATA || error == EAI_ADDRFAMILY};
  }
  Lookups::Result result;
  for (const addrinfo* each = found; each != nullptr && result.addresses.size() < kMaxAddresses;
       each = each->ai_next)
    result.addresses.push_back(to_endpoint(*reinterpret_cast<const sockaddr_in*>(each->ai_addr)).address);
  ::freeaddrinfo(found);
  return result;
}

}  // namespace

std::shared_ptr<Lookups::Entry> Lookups::kept(const std::string& name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() && Clock::now() < found->second->expiry ? found->second : nullptr;
}

Task<> Lookups::fill(async::Pool& threads, std::shared_ptr<Link> /*link*/, async::Turnstile::Place place,
                     std::string name, std::shared_ptr<Entry> entry) {
  Result result;
  co_await threads.run([&] { result = resolve(name); });
  place.reset();  // While its link is still held.
  entry->expiry =
      Clock::now() + (result.addresses.empty() ? kKeepFailure : std::chrono::seconds(kSecondsToKeep));
  entry->result = std::move(result);
  entry->is_done.set();
}

Task<Lookups::Result> Lookups::find(std::shared_ptr<Link> link, std::string name, async::Duration patience,
                                    bool is_from_config) {
  Result result;
  if (const auto address = parse_address(name)) {
    result.addresses.push_back(*address);
    co_return result;
  }
  std::shared_ptr<Entry> entry = kept(name);
  if (link->waiting_lookups >= kMaxWaiting && !(entry && entry->is_done.is_set())) {
    result.failure = "a sandbox may wait for 256 names at once";
    result.is_too_many = true;
    co_return result;
  }
  ++link->waiting_lookups;
  if (!entry) {
    // Before there is an entry, or others who want the name would wait in this sandbox's line.
    async::Turnstile::Place place = co_await link->lookups.enter();
    entry = kept(name);
    if (!entry) {
      if (entries_.size() >= kMaxEntries) entries_.clear();
      entry = entries_[name] = std::make_shared<Entry>();
      loop_.spawn(fill(is_from_config ? threads_for_config_ : threads_, link, std::move(place), name, entry));
    }
  }
  const bool in_time = co_await entry->is_done.wait(entry->began + patience - Clock::now());
  --link->waiting_lookups;
  if (in_time) co_return entry->result;
  result.failure = "the node's resolver is slow to answer for " + name;
  co_return result;
}

}  // namespace dsec::net
