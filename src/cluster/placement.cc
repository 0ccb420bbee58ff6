#include "cluster/placement.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cluster/slots.h"

namespace dsec::cluster {
namespace {

constexpr double kStartersMb = 64;  // As a node's admission counts one whose use it can't measure yet.
constexpr size_t kImagesInHalf = 200'000;

// A node that has the images, or starts quickly, wins until it is about that much fuller than another. So it
// never becomes a hot spot.
constexpr double kImagesWorth = 0.04;
constexpr double kImagesWorthInSandboxes = 2;
constexpr double kSpeedsWorth = 0.02;
constexpr double kLeastStartSeconds = 0.05;  // Quicker starts all count the same.

double share_of_sandboxes(const Peer& peer) {
  return static_cast<double>(peer.sandboxes()) / static_cast<double>(peer.member.capacity);
}

double pressure_on(const Peer& peer) {
  const auto starting = static_cast<double>(peer.report.starting + std::ssize(peer.unreported));
  return std::max(peer.report.memory + starting * kStartersMb / static_cast<double>(peer.member.memory_mb),
                  peer.report.cpu);
}

bool is_reserved_for(const Member& member, const std::string& project) {
  return std::ranges::any_of(member.projects,
                             [&](const std::string& own) { return iam::is_within(project, own); });
}

struct Condition {
  bool (*holds)(const Member&, const Wish&);
  std::string (*describe)(const Wish&);
};

constexpr std::array kConditions{
    Condition{[](const Member& member, const Wish& wish) {
                return member.projects.empty() || is_reserved_for(member, wish.project);
              },
              [](const Wish& wish) { return "is open to the project " + quote(iam::shown(wish.project)); }},
    Condition{[](const Member& member, const Wish& wish) {
                return std::ranges::count(member.backends, wish.backend) > 0;
              },
              [](const Wish& wish) { return "has the back end " + quote(wish.backend); }},
    Condition{[](const Member& member, const Wish& wish) { return !wish.needs_gpu || member.gpus > 0; },
              [](const Wish& /*wish*/) { return std::string("has a GPU"); }},
    Condition{[](const Member& member, const Wish& wish) { return wish.memory_mb <= member.memory_mb; },
              [](const Wish& wish) { return fmt::format("has {} MiB of memory", wish.memory_mb); }},
    Condition{[](const Member& member, const Wish& wish) {
                return std::ranges::includes(member.labels, wish.labels);
              },
              [](const Wish& wish) {
                std::string text = "has the labels";
                for (const auto& [name, value] : wish.labels) text += " " + quote(name + "=" + value);
                return text;
              }},
};

bool could_hold(const Member& member, const Wish& wish) {
  return std::ranges::all_of(kConditions,
                             [&](const Condition& condition) { return condition.holds(member, wish); });
}

bool has_room(const Peer& peer, const Wish& wish) {
  return !peer.report.is_hindered && peer.sandboxes() < peer.member.capacity &&
         (!wish.needs_gpu || peer.report.free_gpus > 0);
}

}  // namespace

double Peer::use() const { return std::max({share_of_sandboxes(*this), report.memory, report.cpu}); }

// Below a half, memory and CPU say more of the host than of what one more sandbox would meet.
double Peer::load() const {
  const double starts =
      static_cast<double>(report.starting + std::ssize(unreported)) / static_cast<double>(member.capacity);
  return share_of_sandboxes(*this) + starts / 2 + std::max(pressure_on(*this) - 0.5, 0.0);
}

bool Peer::may_hold(const std::string& project, const std::optional<std::string>& job) const {
  const bool is_open =
      member.projects.empty() || std::ranges::any_of(member.projects, [&](const std::string& own) {
        return iam::is_within(project, own) || iam::is_within(own, project);
      });
  return !has_reported || (is_open && !member.is_draining) || is_known_to_hold(project, job);
}

bool Peer::is_known_to_hold(const std::string& project, const std::optional<std::string>& job) const {
  return !unreported.empty() || std::ranges::any_of(report.accounts, [&](const auto& item) {
    const iam::Ledger::Account& account = item.first;
    return job ? account.owner.project == project && account.job == job
               : iam::is_within(account.owner.project, project);
  });
}

std::vector<uint64_t> marks_of_images(const std::string& base, const std::optional<std::string>& workspace) {
  std::vector<uint64_t> marks{stable_hash(base)};
  if (workspace) marks.push_back(stable_hash(*workspace));
  return marks;
}

Placement::Field Placement::survey(const Peers& peers, const Wish& wish, bool in_burst_pool) {
  Field all;
  Field own;
  all.peers.reserve(peers.size());
  for (const auto& peer : peers) {
    if (!peer->takes_work() || peer->member.is_in_burst_pool() != in_burst_pool ||
        !could_hold(peer->member, wish))
      continue;
    all.peers.push_back(peer.get());
    if (!peer->member.projects.empty() && has_room(*peer, wish)) own.peers.push_back(peer.get());
  }
  Field field = std::move(own.peers.empty() ? all : own);
  double used = 0;
  double capacity = 0;
  for (const Peer* const peer : field.peers) {
    used += peer->use() * static_cast<double>(peer->member.capacity);
    capacity += static_cast<double>(peer->member.capacity);
  }
  if (capacity > 0) field.use = used / capacity;
  return field;
}

bool Placement::is_possible(const Peers& peers, const Wish& wish) {
  return std::ranges::any_of(
      peers, [&](const auto& peer) { return !peer->is_lost && could_hold(peer->member, wish); });
}

void Placement::require_possible(const Peers& peers, const Wish& wish) {
  if (is_possible(peers, wish)) return;
  // A node that has gone may come back, or be replaced, so that is no fault of the request.
  std::vector<const Member*> left;
  for (const auto& peer : peers) left.push_back(&peer->member);
  if (left.empty()) throw Error(Code::unavailable, "no node has joined the cluster");
  std::string besides;
  for (const Condition& condition : kConditions) {
    const size_t dropped =
        std::erase_if(left, [&](const Member* member) { return !condition.holds(*member, wish); });
    if (left.empty()) throw Error(Code::unsupported, "no node" + besides + " " + condition.describe(wish));
    if (dropped > 0) besides += (besides.empty() ? " that " : " and ") + condition.describe(wish);
  }
  throw Error(Code::unavailable, "every node that could hold this is lost");
}

Peer* Placement::any_of(const std::vector<Peer*>& peers) { return peers[random_() % peers.size()]; }

const Placement::Holders* Placement::holders_of(uint64_t mark) const {
  for (const auto* const half : {&holders_, &former_holders_}) {
    if (const auto found = half->find(mark); found != half->end()) return &found->second;
  }
  return nullptr;
}

void Placement::note_images(const Peer& peer, const std::vector<uint64_t>& marks) {
  for (const uint64_t mark : marks) {
    const Holders* const known = holders_of(mark);
    Holders holders = known != nullptr ? *known : Holders{};
    auto* const last = std::find(holders.begin(), holders.end() - 1, peer.hash);
    *last = peer.hash;
    std::rotate(holders.begin(), last, last + 1);
    if (holders_.size() >= kImagesInHalf) former_holders_ = std::exchange(holders_, {});
    holders_[mark] = holders;
  }
}

Peer* Placement::choose(const std::vector<Peer*>& peers, const Wish& wish) {
  if (peers.empty()) return nullptr;
  std::vector<uint64_t> holders;  // Once for each of the images that it has.
  for (const uint64_t mark : wish.images) {
    if (const Holders* const known = holders_of(mark))
      holders.insert(holders.end(), known->begin(), known->end());
  }
  // A run from a random place, so that no node is drawn twice.
  std::vector<Peer*> drawn;
  const size_t first = random_() % peers.size();
  const size_t step = 1 + random_() % std::max<size_t>(peers.size() / kSamples, 1);
  for (size_t count = 0; count < std::min(kSamples, peers.size()); ++count)
    drawn.push_back(peers[(first + count * step) % peers.size()]);
  for (Peer* const peer : peers) {
    if (!wish.preferred.empty() && peer->member.id == wish.preferred && has_room(*peer, wish)) return peer;
    if (std::ranges::find(holders, peer->hash) != holders.end()) drawn.push_back(peer);
  }

  const auto seconds_of = [](const Peer* peer) {
    return std::max(peer->report.start_seconds, kLeastStartSeconds);
  };
  const double quickest = seconds_of(std::ranges::min(drawn, {}, seconds_of));
  return std::ranges::min(drawn, {}, [&](const Peer* peer) {
    const double warmth = static_cast<double>(std::ranges::count(holders, peer->hash)) /
                          static_cast<double>(std::max<size_t>(wish.images.size(), 1));
    const double slowness = std::min(seconds_of(peer) / quickest - 1, 1.0);
    const double one = 1 / static_cast<double>(peer->member.capacity);
    const double cost = (peer->load() + one) * (1 - kImagesWorth * warmth + kSpeedsWorth * slowness) -
                        kImagesWorthInSandboxes * one * warmth;
    // Other work leaves half of a node with GPUs to those who need them, if it can.
    return std::tuple(!has_room(*peer, wish), !wish.needs_gpu && peer->member.gpus > 0 && peer->use() > 0.5,
                      cost);
  });
}

Peer* Placement::choose_for_call(const std::vector<Peer*>& peers) {
  if (peers.empty()) return nullptr;
  return std::ranges::min({any_of(peers), any_of(peers), any_of(peers)}, {}, [](const Peer* peer) {
    return static_cast<double>(peer->calls) / static_cast<double>(peer->member.cores) + peer->report.cpu;
  });
}

}  // namespace dsec::cluster
