#include "backend/fncall/container_lane.h"

#include "backend/container/root_fs.h"
#include "backend/fncall/cell.h"
#include "backend/fncall/network_traces.h"

namespace dsec::backend {
namespace {

// Its cells share a user namespace, which lets the interpreter fork into them. The kernel counts inotify
// instances and the like for each of those, and that is why a lane has only one cell at a time.
class ContainerLane : public Lane {
 public:
  ContainerLane(LaneHost host, LaneSpec spec)
      : host_(std::move(host)), spec_(std::move(spec)), site_{host_.memory_bytes} {}

  ~ContainerLane() override {
    try {
      if (site_.keeper.pidfd) end_container(site_.keeper.pidfd.get());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the kernel holds a process.
    }
  }

  void prepare() override {
    site_.interruption.forget();
    if (!layers_) start();
    cell_.reset();
    if (!group_ || !group_->reset()) group_.emplace(host_.cgroups);
    if (network_ && network_->are_there()) network_.reset();
    cell_.emplace(site_, *group_, interpreter_ ? &*interpreter_ : nullptr, !network_);
    if (!network_) network_.emplace(site_.keeper.pidfd.get());
  }

  Ran run(const Run& run) override { return cell_.value().run(run); }
  void interrupt(bool for_good) override { site_.interruption.request(for_good); }
  const std::string& why_cold() const override { return why_cold_; }
  std::shared_ptr<const cache::Reliance> reliance() const override { return reliance_; }

 private:
  void start() {
    layers_ = host_.mount_layers();
    reliance_ = layers_->begin_reading();
    site_.lowerdir = layers_->lowerdir();
    site_.account = find_account(mount_read_only_root(site_.lowerdir).get(), spec_.user);
    site_.keeper = host_.spawner.start_lane();
    if (!spec_.warmth) return;
    why_cold_ = interpreter_.emplace(site_, host_.cgroups, *spec_.warmth).await_warmth();
    if (!why_cold_.empty()) interpreter_.reset();
  }

  LaneHost host_;
  LaneSpec spec_;
  std::unique_ptr<LayerMounts::Lease> layers_;
  std::shared_ptr<const cache::Reliance> reliance_;
  LaneSite site_;
  std::optional<Interpreter> interpreter_;
  std::string why_cold_;
  std::optional<RoomGroup> group_;
  std::optional<NetworkTraces> network_;
  std::optional<Cell> cell_;
};

}  // namespace

std::unique_ptr<Lane> make_container_lane(LaneHost host, LaneSpec spec) {
  return std::make_unique<ContainerLane>(std::move(host), std::move(spec));
}

}  // namespace dsec::backend
