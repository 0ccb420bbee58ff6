#include "cluster/key_homes.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "codec/json.h"

namespace dsec::cluster {
namespace {

using async::Clock;
using async::Task;
using namespace std::chrono_literals;

constexpr size_t kLeastBindingsToPrune = 250'000;
constexpr auto kLongestUnlanded = 10min;
constexpr auto kBindingPatience = 700ms;
constexpr auto kBetweenGatherings = 200ms;
constexpr auto kGatheringPatience = 10s;
constexpr auto kFenceOutranks = 10s;  // Revisions begin anew in an etcd that has been restored.

std::string text_in(const boost::json::object& object, std::string_view name) {
  return codec::field_or<std::string>(object, name, {});
}

}  // namespace

boost::json::object encode(const BindRequest& request) {
  return {{"digest", request.digest},
          {"proposed", request.proposed},
          {"refuser", request.refuser},
          {"refusal", request.refusal},
          {"hold", request.hold},
          {"replaces_lost", request.replaces_lost},
          {"home_since", request.home_since}};
}

BindRequest decode_bind_request(const boost::json::object& object) {
  return {text_in(object, "digest"),
          text_in(object, "proposed"),
          text_in(object, "refuser"),
          text_in(object, "refusal"),
          text_in(object, "hold"),
          codec::field_or(object, "replaces_lost", false),
          codec::field_or<int64_t>(object, "home_since", 0)};
}

boost::json::object encode(const Binding& binding) {
  return {{"birth", binding.birth}, {"exclusive", binding.is_exclusive}, {"home", binding.home_run}};
}

Binding decode_binding(const boost::json::object& object) {
  return {text_in(object, "birth"), codec::field_or(object, "exclusive", false), text_in(object, "home")};
}

KeyHomes::KeyHomes(async::Loop& loop, Roster& roster, Links& links, std::string self, double lost_after)
    : loop_(loop),
      roster_(roster),
      links_(links),
      self_(std::move(self)),
      lost_after_(async::from_seconds(lost_after)),
      run_(random_hex(8)),
      prune_at_(kLeastBindingsToPrune),
      subscription_(roster.subscribe([this] { follow_roster(); })) {}

void KeyHomes::stop() {
  is_stopped_.set();
  has_answer_.set();
}

void KeyHomes::follow_roster() {
  table_.update(roster_.members());
  Slots now;
  for (size_t slot = 0; slot < kSlots; ++slot) now[slot] = table_.home_of(slot) == self_;
  // If its own lease has run out meanwhile, others have been the home of all its slots.
  const Member* const self = roster_.find(self_);
  const int64_t since = self != nullptr ? self->present_since : 0;
  const Slots kept = std::exchange(present_since_, since) == since ? own_ & now : Slots();
  forget_slots(own_ & ~kept);
  own_ = now;
  gather_all(own_ & ~kept, true);
  for (const auto& [id, member] : roster_.members()) {
    if (member.is_present() && std::exchange(sources_[id].announced, member.announced) != member.announced)
      gather(id, own_, false);
  }
  std::erase_if(sources_, [&](const auto& item) {
    return !item.second.is_asked && roster_.find(item.first) == nullptr;
  });
}

void KeyHomes::forget_slots(const Slots& slots) {
  if (slots.any()) std::erase_if(bindings_, [&](const auto& item) { return slots[slot_of(item.first)]; });
}

void KeyHomes::gather_all(const Slots& slots, bool is_awaited) {
  for (const auto& [id, member] : roster_.members()) {
    if (member.is_present()) gather(id, slots, is_awaited);
  }
}

void KeyHomes::gather(const std::string& node, const Slots& slots, bool is_awaited) {
  if (slots.none() || is_stopped_.is_set()) return;
  Source& source = sources_[node];
  source.wanted |= slots;
  if (is_awaited) source.awaited |= slots;
  if (std::exchange(source.is_asked, true)) return;
  ++asked_;
  loop_.spawn(keep_asking(node));
}

Task<> KeyHomes::keep_asking(std::string node) {
  Source& source = sources_.at(node);
  for (Clock::time_point heard_at = Clock::now(); !is_stopped_.is_set();) {
    const Member* const member = roster_.find(node);
    const Slots slots = std::exchange(source.wanted, {}) & own_;
    if (member == nullptr || !member->is_present() || slots.none()) break;
    const boost::json::object request{
        {"slots", slots.to_string()}, {"home", run_}, {"revision", roster_.revision()}};
    try {
      const boost::json::object answer =
          co_await tell(links_.to(*member), "keys", request, kGatheringPatience);
      take(answer, slots & own_);
      source.awaited &= source.wanted;
      heard_at = Clock::now();
    } catch (const std::exception& error) {
      source.wanted |= slots;
      prunes_before_.reset();
      // While etcd is there, it says when a node is lost.
      if (source.awaited.any() && !roster_.is_current() && Clock::now() > heard_at + lost_after_) {
        spdlog::warn("binding keys without knowing which the node {} has: {}", node, error.what());
        source.awaited.reset();
      }
    }
    has_answer_.set();
    has_answer_.clear();
    if (source.wanted.any())
      co_await is_stopped_.wait(Clock::now() - heard_at > kBetweenGatherings / 4 ? kBetweenGatherings : 5ms);
  }
  source = {.announced = source.announced};
  if (--asked_ == 0) prune();
  has_answer_.set();
  has_answer_.clear();
}

// Where a node that was lost has come back with a twin, the one that callers have been given since stays.
void KeyHomes::take(const boost::json::object& answer, const Slots& slots) {
  for (const boost::json::value& each : answer.at("ids").as_array()) {
    const std::string_view id = each.as_string();
    if (!slots[slot_of(digest_in(id))]) continue;
    Bound& bound = bindings_[std::string(digest_in(id))];
    if (bound.birth.empty()) bound.birth = birth_node_of(id);
    if (bound.birth == birth_node_of(id)) bound.is_exclusive = false;
    bound.used_at = Clock::now();
  }
}

// What no node has named in a whole gathering has been forgotten there.
void KeyHomes::prune() {
  const std::optional<Clock::time_point> before = std::exchange(prunes_before_, std::nullopt);
  if (!before) return;
  std::erase_if(bindings_, [&](const auto& item) { return item.second.used_at < *before; });
  prune_at_ = std::max(2 * bindings_.size(), kLeastBindingsToPrune);
}

// With `only`, for that node to have been asked; and else for all those that may know of the key.
Task<> KeyHomes::await_sources(size_t slot, const std::string& only) {
  const Clock::time_point deadline = Clock::now() + kBindingPatience;
  while (asked_ > 0) {
    const auto holds_up = [&](const auto& item) {
      return only.empty() ? item.second.awaited[slot] : item.first == only && item.second.is_asked;
    };
    const auto found = std::ranges::find_if(sources_, holds_up);
    if (found == sources_.end()) break;
    if (Clock::now() >= deadline || is_stopped_.is_set())
      throw Error(Code::unavailable,
                  "the node " + found->first + " may have this key or job, and does not answer");
    co_await has_answer_.wait(deadline - Clock::now());
  }
}

Task<Binding> KeyHomes::bind(const BindRequest& request) {
  const size_t slot = slot_of(request.digest);
  if (!own_[slot] || present_since_ < request.home_since)  // The caller may be ahead.
    co_await roster_.reach(std::max(roster_.revision() + 1, request.home_since), kBetweenGatherings);
  if (present_since_ < request.home_since)
    throw Error(Code::unavailable, "the node " + self_ + " has yet to learn that it was lost meanwhile");
  const bool is_about_fence = request.refusal == kLacksFence || request.refusal == kHasOtherFence;
  if (is_about_fence && own_[slot]) {
    const std::string holder(roster_.node_of(id_of(request.refuser, request.digest)));
    if (request.refusal == kHasOtherFence) gather_all(own_, true);
    if (!sources_[holder].is_asked) gather(holder, own_, false);
    co_await await_sources(slot, holder);
  }
  if (const auto found = bindings_.find(request.digest); found != bindings_.end()) {
    const Member* const member = roster_.find(found->second.birth);
    const bool is_given_back =
        request.hold == run_ && found->second.is_exclusive && found->second.birth == request.refuser;
    if (is_given_back || (request.replaces_lost && (member == nullptr || !member->is_present())))
      bindings_.erase(found);
  }
  const std::string all;
  if (asked_ > 0 && !bindings_.contains(request.digest)) co_await await_sources(slot, all);
  if (!own_[slot])
    throw Error(Code::unavailable, "the node " + self_ + " is not the home of this key or job");

  if (const auto found = bindings_.find(request.digest); found != bindings_.end()) {
    found->second = {found->second.birth, false, Clock::now()};
    co_return Binding{found->second.birth, false, run_};
  }
  if (request.proposed.empty()) co_return Binding();
  bindings_[request.digest] = {request.proposed, true, Clock::now()};
  if (bindings_.size() >= prune_at_) {
    prune_at_ += kLeastBindingsToPrune / 4;  // In case that a node doesn't answer.
    prunes_before_ = Clock::now() - kLongestUnlanded;
    gather_all(own_, false);
  }
  co_return Binding{request.proposed, true, run_};
}

Slots Fences::raise(const boost::json::object& request) {
  const Slots slots(text_in(request, "slots"));
  const Fence raised{text_in(request, "home"), codec::field_or<int64_t>(request, "revision", 0),
                     Clock::now()};
  for (size_t slot = 0; slot < kSlots; ++slot) {
    const Fence& fence = fences_[slot];
    if (slots[slot] && fence.revision > raised.revision &&
        fence.raised_at + kFenceOutranks > raised.raised_at)
      throw Error(Code::unavailable, "a home with a later roster has asked for those keys");
  }
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (slots[slot]) fences_[slot] = raised;
  }
  return slots;
}

const char* Fences::find_refusal(const Errand& errand) const {
  const std::string& home_run = fences_[slot_of(errand.digest)].home_run;
  if (home_run == errand.home_run) return nullptr;
  return home_run.empty() ? kLacksFence : kHasOtherFence;
}

}  // namespace dsec::cluster
