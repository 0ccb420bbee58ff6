#include "member/scout.h"

#include "api/wishes.h"

namespace dsec::member {
namespace {

using async::Task;

constexpr std::chrono::seconds kWatchesOnFor(10);

struct HeldTicket {
  HeldTicket(std::shared_ptr<cluster::Watcher> held, const cluster::Peer& peer)
      : watcher(std::move(held)), ticket(*watcher, watcher->find(peer.member.id), nullptr) {}

  std::shared_ptr<cluster::Watcher> watcher;
  cluster::Watcher::Ticket ticket;
};

}  // namespace

Task<> Scout::run(std::shared_ptr<cluster::Watcher> watcher) { co_await watcher->run(); }

Task<> Scout::stop_when_unused(std::shared_ptr<cluster::Watcher> watcher) {
  while (!common_.is_stopping.is_set() && async::Clock::now() < used_at_ + kWatchesOnFor)
    co_await common_.is_stopping.wait(used_at_ + kWatchesOnFor - async::Clock::now());
  watcher->stop();
  watcher_.reset();
}

Task<std::shared_ptr<cluster::Watcher>> Scout::watch() {
  used_at_ = async::Clock::now();
  if (!watcher_) {
    watcher_ = std::make_shared<cluster::Watcher>(common_.loop(), common_.roster, common_.links, placement_,
                                                  nullptr, common_.settings.lost_after);
    has_looked_ = false;
    common_.loop().spawn(run(watcher_));
    common_.loop().spawn(stop_when_unused(watcher_));
  }
  const std::shared_ptr<cluster::Watcher> watcher = watcher_;
  if (!has_looked_) co_await watcher->refresh();
  has_looked_ = true;
  co_return watcher;
}

Task<std::optional<Scout::Choice>> Scout::choose(cluster::Wish wish, const std::set<std::string>& avoided) {
  const std::shared_ptr<cluster::Watcher> watcher = co_await watch();
  wish.labels["pool"] = common_.self.pool;  // Another has another store.
  const auto survey = [&] {
    cluster::Peers peers = watcher->peers();
    std::erase_if(peers, [&](const auto& peer) { return avoided.contains(peer->member.id); });
    return cluster::Placement::survey(peers, wish, common_.self.is_in_burst_pool()).peers;
  };
  if (survey().empty()) co_await watcher->refresh();
  cluster::Placement::require_possible(watcher->peers(), wish);
  const cluster::Peer* const peer = placement_.choose(survey(), wish);
  if (peer == nullptr) co_return std::nullopt;
  placement_.note_images(*peer, wish.images);
  const Choice choice{peer->member.id, std::make_shared<HeldTicket>(watcher, *peer)};
  co_return choice;
}

Task<std::optional<std::string>> Scout::node_of_named(const node::Record& asker) {
  const std::shared_ptr<cluster::Watcher> watcher = co_await watch();
  co_return co_await api::find_node_of_named(common_.loop(), *watcher, asker.owner.project, asker.spec);
}

}  // namespace dsec::member
