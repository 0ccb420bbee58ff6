#include "cache/loader.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "base/files.h"
#include "base/text.h"

namespace dsec::cache {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kLongestFetch = 32;  // Chunks.
constexpr auto kNeighboursKept = 1min;  // After the last fetch.

// Adds a chunk that follows all those in `runs`.
void append(std::vector<Run>& runs, uint64_t chunk) {
  if (runs.empty() || runs.back().end != chunk) runs.push_back({chunk, chunk});
  ++runs.back().end;
}

}  // namespace

// Even a killed thread waits for its answer. FUSE's interrupts don't help: they come for every signal, and
// once only, and EROFS would turn an interrupted read into EIO for a reader that lives on.
bool is_being_killed(pid_t thread) {
  try {
    const std::string status = read_file_at(AT_FDCWD, "/proc/" + std::to_string(thread) + "/status");
    const std::string_view key = "\nSigPnd:\t";
    const auto pending = parse_number<uint64_t>(status.substr(status.find(key) + key.size(), 16), 16);
    return (pending.value_or(0) >> (SIGKILL - 1) & 1) != 0;
  } catch (const Error&) {
    return false;
  }
}

Loader::Pack Loader::open(const store::Pack& pack) {
  const std::lock_guard lock(mutex_);
  if (Pack found = packs_[pack.id].lock()) return found;
  std::erase_if(packs_, [](const auto& entry) { return entry.second.expired(); });
  Pack opened = std::make_shared<OpenPack>(sources_, pack);
  packs_[pack.id] = opened;
  return opened;
}

Loader::Pack Loader::find_open(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = packs_.find(id);
  return found == packs_.end() ? nullptr : found->second.lock();
}

void Loader::read(const Pack& pack, Run run, pid_t reader, Answer answer) {
  const Run ahead = pack->note_read(run);
  const auto read =
      std::make_shared<Read>(Read{pack, run, reader, std::move(answer), {}, Clock::now(), pack->patience()});
  for (uint64_t chunk = run.first; chunk < run.end; ++chunk) read->chunks.push_back(pack->find(chunk));

  bool waits = false;
  if (std::ranges::count(read->chunks, nullptr) > 0) {
    const std::lock_guard lock(mutex_);
    std::vector<Run> unasked;
    for (uint64_t chunk = run.first; chunk < run.end; ++chunk) {
      Chunk& found = read->chunks[chunk - run.first];
      if (!found) found = pack->find_in_memory(chunk);  // Its fetch may have ended just now.
      if (found) continue;
      const auto [flight, is_new] = flights_.try_emplace({pack.get(), chunk});
      flight->second.push_back(read);
      if (is_new) append(unasked, chunk);
      waits = true;
    }
    if (waits) waiting_.insert(read);
    for (const Run& missing : unasked) demand(pack, missing);
  }
  for (uint64_t first = ahead.first; first < ahead.end && !pack->is_hasty(); first += kLongestFetch) {
    const Run part{first, std::min(first + kLongestFetch, ahead.end)};
    workers_.add(Purpose::read_ahead, [=, this] { fetch_missing(pack, part, Purpose::read_ahead); });
  }
  if (!waits) read->answer(read->chunks);
}

void Loader::demand(const Pack& pack, Run run) {
  workers_.add(Purpose::demand, [=, this] {
    std::unique_lock lock(mutex_);
    if (release_if_unwanted(pack, run)) return;
    lock.unlock();
    fetch(pack, run, Purpose::demand);
  });
}

bool Loader::release_if_unwanted(const Pack& pack, Run run) {
  const auto first = flights_.lower_bound({pack.get(), run.first});
  const auto end = flights_.lower_bound({pack.get(), run.end});
  for (auto flight = first; flight != end; ++flight) {
    std::erase_if(flight->second, [&](const Waiter& read) { return !waiting_.contains(read); });
    if (!flight->second.empty()) return false;
  }
  flights_.erase(first, end);
  return true;
}

bool Loader::fetch_missing(const Pack& pack, Run run, Purpose purpose) {
  // One gap at a time, so that no reader waits for a chunk whose fetch has not begun.
  for (uint64_t next = run.first; next < run.end;) {
    while (next < run.end && sources_.files.has_chunk(pack->pack(), next)) ++next;
    uint64_t gap_end = next;
    while (gap_end < run.end && !sources_.files.has_chunk(pack->pack(), gap_end)) ++gap_end;
    Run claimed{next, next};
    {
      const std::lock_guard lock(mutex_);
      while (claimed.end < gap_end && !pack->find_in_memory(claimed.end) &&
             flights_.try_emplace({pack.get(), claimed.end}).second) {
        ++claimed.end;
      }
    }
    if (claimed.size() > 0 && !fetch(pack, claimed, purpose)) return false;
    next = std::max(claimed.end, next + 1);
  }
  return true;
}

bool Loader::fetch(const Pack& pack, Run run, Purpose purpose) {
  std::vector<Chunk> chunks;
  try {
    chunks = pack->fetch(run, purpose);
  } catch (const std::exception&) {
    give_up(pack, run, purpose, current_error());
    return false;
  }
  last_fetch_ = Clock::now();
  Counters& counters = sources_.ledger.counters();
  auto& counter = purpose == Purpose::demand       ? counters.on_demand_bytes
                  : purpose == Purpose::read_ahead ? counters.read_ahead_bytes
                                                   : counters.prefetched_bytes;
  for (const Chunk& chunk : chunks) counter += chunk->size();
  deliver(pack, run, chunks);
  if (sources_.files.awaits_seal(pack->pack()))
    workers_.add(Purpose::prefetch, [pack] { pack->seal_if_whole(); });
  return true;
}

void Loader::deliver(const Pack& pack, Run run, const std::vector<Chunk>& chunks) {
  std::vector<Waiter> complete;
  {
    const std::lock_guard lock(mutex_);
    for (uint64_t chunk = run.first; chunk < run.end; ++chunk) {
      const auto flight = flights_.extract({pack.get(), chunk});
      for (const Waiter& read : flight.mapped()) {
        read->chunks[chunk - read->run.first] = chunks[chunk - run.first];
        if (std::ranges::count(read->chunks, nullptr) == 0 && waiting_.erase(read) > 0)
          complete.push_back(read);
      }
    }
  }
  for (const Waiter& read : complete) read->answer(read->chunks);
}

// A reader fails only for its own chunks, and not for a guess or a neighbour that was fetched with them.
void Loader::give_up(const Pack& pack, Run run, Purpose purpose, const Error& error) {
  const bool is_away = error.code() == Code::store_unavailable;
  if (is_away) pack->note_store_is_away();
  std::vector<Waiter> failed;
  {
    const std::lock_guard lock(mutex_);
    for (uint64_t chunk = run.first; chunk < run.end; ++chunk) {
      if (release_if_unwanted(pack, {chunk, chunk + 1})) continue;
      if (purpose != Purpose::demand || (run.size() > 1 && !is_away)) {
        demand(pack, {chunk, chunk + 1});
        continue;
      }
      const auto flight = flights_.extract({pack.get(), chunk});
      for (const Waiter& read : flight.mapped()) {
        if (waiting_.erase(read) > 0) failed.push_back(read);
      }
    }
  }
  if (!failed.empty()) report(pack, error);
  for (const Waiter& read : failed) read->answer({});
}

void Loader::report(const Pack& pack, const Error& error) {
  sources_.ledger.note_failure(key_of(pack->pack().id), error);
  if (const auto now = Clock::now(); now > last_warning_.load() + 1s) {
    last_warning_ = now;
    warn("a read of " + pack->pack().key() + " failed: " + error.what());
  }
}

void Loader::sweep() {
  std::unique_lock lock(mutex_);
  const std::vector<Waiter> reads(waiting_.begin(), waiting_.end());
  lock.unlock();
  const auto now = Clock::now();
  if (now > last_fetch_.load() + kNeighboursKept) sources_.neighbours.clear();
  for (const Waiter& read : reads) {
    if (now < read->since + kSweepInterval) continue;
    sources_.ledger.note_stall(key_of(read->pack->pack().id), {read->since, now});
    // The store's own patience doesn't bound a queue, or a mount that hangs.
    const bool is_overdue = now > std::max(read->since, last_fetch_.load()) + 2 * read->patience ||
                            now > read->since + 10 * read->patience;
    if (!is_overdue && !is_being_killed(read->reader)) continue;
    lock.lock();
    const bool is_ours = waiting_.erase(read) > 0;
    lock.unlock();
    if (!is_ours) continue;
    if (is_overdue) {
      read->pack->note_store_is_away();
      report(read->pack, Error(Code::store_unavailable, "the store does not answer"));
    }
    read->answer({});
  }
}

}  // namespace dsec::cache
