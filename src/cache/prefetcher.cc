#include "cache/prefetcher.h"

namespace dsec::cache {
namespace {

using namespace std::chrono_literals;

// A recording is over when a sandbox starts after the first few, and those have had a minute.
constexpr size_t kRecordedStarts = 3;
constexpr auto kShortestRecording = 1min;
constexpr auto kLongestRecording = 10min;

constexpr size_t kParallelReads = 8;

}  // namespace

struct Prefetcher::Plan {
  Loader::Pack pack;
  std::vector<Run> runs;
  std::atomic<size_t> next;
};

void Prefetcher::note_start(const std::string& pack_id) {
  const bool is_cached = sources_.files.note_use(pack_id);
  const Loader::Pack pack = loader_.find_open(pack_id);
  if (!pack) return;  // It is mounted directly.
  const auto now = Clock::now();
  const std::lock_guard lock(mutex_);
  auto& history = histories_[pack_id];
  if (!history || history->pack.expired()) history = std::make_shared<History>(History{pack, pack});
  if (++history->starts > kRecordedStarts && now > history->first_start + kShortestRecording) {
    history->is_over = true;
  }
  // Again after an eviction, but not for each sandbox of a burst.
  if (history->starts > 1 && (is_cached || now < history->planned_at + 10s)) return;
  history->planned_at = now;
  workers_.add(Purpose::read_ahead, [this, pack] { prefetch(pack); });
}

Trace Prefetcher::fetch_trace(const store::Pack& pack) const {
  return {pack, sources_.store->get(Trace::key_of(pack), Trace::kMostBytes).value_or("")};
}

void Prefetcher::prefetch(const Loader::Pack& pack) {
  if (sources_.files.awaits_seal(pack->pack())) return pack->seal_if_whole();
  const uint64_t room = sources_.ledger.counters().limit_bytes / 4 / store::kChunkBytes;
  const auto plan = std::make_shared<Plan>();
  plan->pack = pack;
  plan->runs = fetch_trace(pack->pack()).plan(room);
  for (size_t i = 0; i < std::min(kParallelReads, plan->runs.size()); ++i) follow(plan);
}

// One read at a time goes to the back of the queue, so that the packs of a burst take turns.
void Prefetcher::follow(const std::shared_ptr<Plan>& plan) {
  workers_.add(Purpose::prefetch, [this, plan] {
    const size_t index = plan->next++;
    if (index >= plan->runs.size() || !plan->pack->has_room()) return;
    if (loader_.fetch_missing(plan->pack, plan->runs[index], Purpose::prefetch)) follow(plan);
  });
}

bool Prefetcher::publish_recordings() {
  const std::lock_guard lock(mutex_);
  std::erase_if(histories_, [](const auto& entry) { return entry.second->pack.expired(); });
  bool is_busy = false;
  for (const auto& [id, history] : histories_) {
    is_busy = is_busy || history->is_publishing;
    if (!history->recorded || history->is_publishing) continue;
    const bool is_over = history->is_over || Clock::now() > history->first_start + kLongestRecording;
    if (is_over) history->recorded->stop_recording();
    Recording recording = history->recorded->recording();
    if (!recording.chunks.empty() && recording != history->published) {
      is_busy = history->is_publishing = true;
      workers_.add(Purpose::prefetch, [this, owned = history, recording] { publish(owned, recording); });
    } else if (is_over) {
      history->recorded = nullptr;
      history->published = {};
    }
  }
  return is_busy;
}

// Of two nodes that publish at once, one may lose its recording, which costs nothing but speed.
void Prefetcher::publish(const std::shared_ptr<History>& history, const Recording& recording) {
  const Loader::Pack pack = history->recorded;
  bool is_wanted = false;
  try {
    Trace trace = fetch_trace(pack->pack());
    if (trace.add(recording)) {
      sources_.store->put(Trace::key_of(pack->pack()), trace.to_text());
      is_wanted = true;
    }
  } catch (const Error& error) {
    warn("no trace of " + pack->pack().key() + " is published: " + error.what());
  }
  if (!is_wanted) pack->stop_recording();
  const std::lock_guard lock(mutex_);
  history->is_publishing = false;
  history->published = is_wanted ? recording : Recording();
  if (!is_wanted) history->recorded = nullptr;
}

}  // namespace dsec::cache
