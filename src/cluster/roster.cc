#include "cluster/roster.h"

#include <spdlog/spdlog.h>

#include <boost/json/parse.hpp>
#include <condition_variable>

#include "base/text.h"
#include "iam/stored_form.h"

namespace dsec::cluster {
namespace {

using async::Task;
using namespace std::chrono_literals;

constexpr async::Duration kFirstRelistPause = 100ms;
constexpr async::Duration kLongestRelistPause = 1s;
constexpr async::Duration kWatchPatience = 5s;

std::optional<std::string> after(const std::string& beginning, const std::string& key) {
  return key.starts_with(beginning) ? std::optional(key.substr(beginning.size())) : std::nullopt;
}

const Etcd::Pair* format_among(const std::vector<Etcd::Pair>& pairs) {
  const auto found = std::ranges::find(pairs, kFormatKey, &Etcd::Pair::key);
  return found == pairs.end() ? nullptr : &*found;
}

}  // namespace

bool rest(const std::stop_token& stop, async::Duration time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

Roster::Roster(async::Loop& loop, Etcd& etcd, std::string cluster_id, const iam::Directory& directory,
               std::function<void(iam::Change)> follow)
    : loop_(loop),
      etcd_(etcd),
      cluster_id_(std::move(cluster_id)),
      directory_(directory),
      follow_(std::move(follow)),
      thread_([this](const std::stop_token& stop) { follow_etcd(stop); }) {}

Roster::~Roster() = default;

// An etcd that has lost its data must not take every project and token with it.
void Roster::require_own_cluster(const Etcd::Pair* format) {
  const bool is_there = format != nullptr && !format->is_deleted;
  const std::string id = is_there ? boost::json::parse(format->value).at("id").as_string().c_str() : "";
  if (cluster_id_.empty()) cluster_id_ = id;
  if (id == cluster_id_) return;
  throw Error(Code::unavailable, is_there
                                     ? "etcd has another cluster under this prefix"
                                     : "etcd has lost this cluster; restart one node, which restores it");
}

void Roster::follow_etcd(const std::stop_token& stop) {
  std::string complaint;
  for (async::Duration pause = 0s; rest(stop, pause);
       pause = std::clamp(2 * pause, kFirstRelistPause, kLongestRelistPause)) {
    try {
      is_doubted_ = false;
      const auto listing = std::make_shared<Etcd::Listing>(etcd_.list());
      require_own_cluster(format_among(listing->pairs));
      loop_.post([this, listing] { replace(*listing); });
      if (!std::exchange(complaint, {}).empty()) spdlog::info("etcd is back");
      pause = 0s;
      const web::Check check = [&] {
        if (stop.stop_requested() || is_doubted_) throw Error(Code::unavailable, "etcd does not answer");
      };
      etcd_.watch_all(listing->revision, check, [this](std::vector<Etcd::Pair> changes) {
        if (const Etcd::Pair* const format = format_among(changes)) require_own_cluster(format);
        loop_.post([this, changes = std::move(changes)] { update(changes); });
      });
    } catch (const std::exception& error) {
      if (stop.stop_requested()) return;
      loop_.post([this] { is_current_ = false; });
      if (complaint.substr(0, 20) != std::string_view(error.what()).substr(0, 20))
        spdlog::warn("{}; work goes on as it was last known", error.what());
      complaint = error.what();
    }
  }
}

bool Roster::take(const Etcd::Pair& pair, iam::Change& change) try {
  const bool stands = !pair.is_deleted;
  if (pair.key == kFormatKey) founding_ = pair.value;
  if (pair.key == kRecordsVersionKey) records_version_ = pair.modified;
  if (const auto key = after(kRecordKeys, pair.key))
    (stands ? change.put : change.removed).push_back(iam::parse_stored(*key, pair.value));
  if (const auto run = after(kGatewayKeys, pair.key))
    stands ? void(gateways_.insert(*run)) : void(gateways_.erase(*run));
  if (const auto id = after(kMovedKeys, pair.key))
    stands ? void(moved_[*id] = pair.value) : void(moved_.erase(*id));

  if (const auto id = after(kNodeKeys, pair.key)) {
    if (!stands) return members_.erase(*id) > 0;
    Member told = decode_member(pair.value);
    Member& known = members_[*id];
    told.present_since = known.present_since;
    told.announced = known.announced;
    told.is_draining = is_draining(*id);
    known = std::move(told);
    return true;
  }
  if (const auto id = after(kAliveKeys, pair.key); id && members_.contains(*id)) {
    members_[*id].present_since = stands ? pair.created : 0;
    members_[*id].announced = stands ? pair.modified : 0;
    return true;
  }
  if (const auto id = after(kDrainingKeys, pair.key)) {
    stands ? void(draining_.insert(*id)) : void(draining_.erase(*id));
    if (members_.contains(*id)) members_[*id].is_draining = stands;
    return true;
  }
  return false;
} catch (const std::exception& error) {
  spdlog::error("passing over the key {} of etcd: {}", quote(pair.key), error.what());
  return false;
}

void Roster::replace(const Etcd::Listing& listing) {
  // In an etcd that has been restored, nodes and what has moved to them stand only once each has written
  // that.
  const Etcd::Pair* const format = format_among(listing.pairs);
  const std::string founding = format != nullptr ? format->value : "";
  if (founding_ == founding) {
    members_.clear();
    moved_.clear();
  }
  for (auto& [id, member] : members_) member.present_since = member.announced = 0;
  ++listings_;
  draining_.clear();
  gateways_.clear();
  records_version_ = 0;
  iam::Change all;
  for (const bool wants_nodes : {true, false}) {
    for (const Etcd::Pair& pair : listing.pairs) {
      if (pair.key.starts_with(kNodeKeys) == wants_nodes) take(pair, all);
    }
  }
  follow_(iam::change_to(directory_, std::move(all.put)));
  revision_ = listing.revision;
  is_current_ = true;
  announce(true);
}

void Roster::update(const std::vector<Etcd::Pair>& changes) {
  iam::Change change;
  bool have_members_changed = false;
  for (const Etcd::Pair& pair : changes) have_members_changed |= take(pair, change);
  if (!change.put.empty() || !change.removed.empty()) follow_(std::move(change));
  revision_ = changes.back().modified;
  announce(have_members_changed);
}

void Roster::announce(bool have_members_changed) {
  if (have_members_changed) {
    for (const auto& subscriber : subscribers_) subscriber();
  }
  has_changed_.set();
  has_changed_.clear();
}

Roster::Subscription Roster::subscribe(std::function<void()> on_change) {
  const auto place = subscribers_.insert(subscribers_.end(), std::move(on_change));
  return {nullptr, [this, place](void* /*nothing*/) { subscribers_.erase(place); }};
}

const Member* Roster::find(std::string_view node) const {
  const auto found = members_.find(node);
  return found == members_.end() ? nullptr : &found->second;
}

std::string_view Roster::node_of(std::string_view sandbox) const {
  const auto found = moved_.find(sandbox);
  return found == moved_.end() ? birth_node_of(sandbox) : found->second;
}

Task<bool> Roster::reach(int64_t revision, async::Duration patience) {
  const auto deadline = async::Clock::now() + patience;
  while (revision_ < revision && async::Clock::now() < deadline)
    co_await has_changed_.wait(deadline - async::Clock::now());
  co_return revision_ >= revision;
}

Task<bool> Roster::await_current(async::Duration patience) {
  const auto deadline = async::Clock::now() + patience;
  while (!is_current_ && async::Clock::now() < deadline)
    co_await has_changed_.wait(deadline - async::Clock::now());
  co_return is_current_;
}

Task<> Roster::require_revision(int64_t revision) {
  const bool is_here = co_await reach(revision, kWatchPatience);
  if (is_here) co_return;
  doubt();
  throw Error(Code::unavailable, "etcd has not told of its latest changes");
}

Task<> Roster::catch_up_with(const std::string& key) {
  std::optional<Etcd::Pair> last;
  co_await calls_.run([&] { last = etcd_.get(key); });
  const bool is_current = co_await await_current(kWatchPatience);
  if (!is_current) throw Error(Code::unavailable, "etcd does not have this cluster");
  if (last) co_await require_revision(last->modified);
}

Task<bool> Roster::commit(const Etcd::Transaction& transaction) {
  std::optional<int64_t> revision;
  co_await calls_.run([&] { revision = etcd_.commit(transaction); });
  if (!revision) co_return false;
  // To delete what is missing makes no revision, so the one that etcd gives may be of another's key.
  const bool has_put =
      std::ranges::any_of(transaction.writes, [](const auto& write) { return write.value.has_value(); });
  if (has_put) co_await require_revision(*revision);
  co_await reach(*revision, kFirstRelistPause);
  co_return true;
}

}  // namespace dsec::cluster
