#include "store/collector.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/on_failure.h"
#include "store/lease.h"
#include "store/parallel.h"
#include "store/survey.h"
#include "web/backoff.h"

namespace dsec::store {
namespace {

constexpr size_t kMostCondemned = 200'000;  // So that a notice fits a record.
constexpr double kNoticeLivesToWait = 10;

// Room for a renewal and then a removal, each of which may take all its patience.
int64_t notice_life(const Objects& objects) { return std::llround(2 * objects.patience()) + 2; }

class Collector {
 public:
  Collector(std::shared_ptr<Objects> objects, std::stop_token stop)
      : objects_(std::move(objects)),
        stop_(std::move(stop)),
        now_(store_time(*objects_)),
        found_(survey(*objects_, now_, stop_)) {
    for (const auto* dependents : {&found_.records, &found_.packs}) {
      for (const Dependent& dependent : *dependents) {
        for (const std::string& pack : dependent.packs) {
          if (!found_.needs.packs.contains(pack) && condemned_.size() < kMostCondemned)
            condemned_.insert(pack);
        }
      }
    }
  }

  Collected run(bool is_dry_run) {
    is_dry_run_ = is_dry_run;
    std::optional<Lease> notice;
    if (!is_dry_run && !condemned_.empty()) {
      notice.emplace(objects_, "notices", condemned(), notice_life(*objects_));
      found_.needs = find_needs(*objects_, now_, stop_);
      if (std::erase_if(condemned_, [&](const auto& pack) { return found_.needs.packs.contains(pack); }) >
          0) {
        notice->narrow_to(condemned());
      }
    }
    // Packs go last, so that a collector which dies leaves no conversion without its packs.
    remove(doomed(found_.records), notice);
    remove(doomed(found_.packs), notice);
    notice.reset();
    remove(found_.needs.expired, notice);
    remove(found_.temporaries, notice);
    throw_if_stopped(stop_);
    collected_.objects += found_.uploads.size();
    if (!is_dry_run)
      std::ranges::for_each(found_.uploads, [&](const Upload& upload) { objects_->drop(upload); });
    count_spared();
    return collected_;
  }

 private:
  std::vector<std::string> condemned() const { return {condemned_.begin(), condemned_.end()}; }

  void count_spared() {
    const Needs& needs = found_.needs;
    std::set<std::string> holders;
    for (const auto& [object, packs] : found_.packs) {
      if (!needs.packs.contains(packs[0]) || needs.named.contains(packs[0])) continue;
      collected_.spared_bytes += object.size;
      for (auto [holder, end] = needs.holders.equal_range(packs[0]); holder != end; ++holder) {
        holders.insert(holder->second);
      }
    }
    collected_.holders.assign(holders.begin(), holders.end());
  }

  std::vector<Listed> doomed(const std::vector<Dependent>& dependents) const {
    std::vector<Listed> listed;
    for (const auto& [object, packs] : dependents) {
      if (std::ranges::any_of(packs, [&](const auto& pack) { return condemned_.contains(pack); }) &&
          !found_.needs.index_keys.contains(object.key)) {
        listed.push_back(object);
      }
    }
    return listed;
  }

  void remove(const std::vector<Listed>& listed, std::optional<Lease>& notice) {
    collected_.objects += listed.size();
    for (const Listed& object : listed) collected_.bytes += object.size;
    if (is_dry_run_) return;
    const OnFailure keep_users_waiting([&] {
      if (notice) notice->leave();
    });
    const double needed = 1.25 * objects_->patience() + 0.5;
    in_parallel(listed.size(), kCallsAtOnce, [&](size_t index) {
      if (stop_.stop_requested()) return;
      if (notice && !notice->lasts(needed)) notice->renew();
      if (notice && !notice->lasts(needed)) {
        throw Error(Code::store_unavailable,
                    "the collection stopped, because the store was too slow to keep its notice");
      }
      objects_->remove(listed[index].key);
    });
  }

  std::shared_ptr<Objects> objects_;
  std::stop_token stop_;
  int64_t now_;
  Survey found_;
  std::set<std::string> condemned_;
  bool is_dry_run_ = false;
  Collected collected_;
};

bool is_condemned(Objects& objects, const std::vector<std::string>& packs, int64_t now) {
  return std::ranges::any_of(objects.list("notices"), [&](const Listed& object) {
    const std::optional<Record> notice = read_record(objects, object.key);
    return notice && !notice->has_expired(object, now) && have_common(notice->entry.packs, packs);
  });
}

}  // namespace

Collected collect_garbage(const std::shared_ptr<Objects>& objects, bool is_dry_run,
                          const std::stop_token& stop) {
  return Collector(objects, stop).run(is_dry_run);
}

void wait_for_collectors(Objects& objects, const std::vector<std::string>& packs) {
  // The store's time costs three calls, so it is read only when there is a notice to judge.
  if (!is_condemned(objects, packs, 0)) return;
  web::Backoff backoff(kNoticeLivesToWait * static_cast<double>(notice_life(objects)));
  while (is_condemned(objects, packs, store_time(objects))) {
    if (!backoff.pause())
      throw Error(Code::store_unavailable, "a collection of the store's garbage is in the way");
  }
}

}  // namespace dsec::store
