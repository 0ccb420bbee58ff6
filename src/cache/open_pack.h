#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "base/units.h"
#include "cache/ledger.h"
#include "cache/pack_files.h"
#include "cache/read_ahead.h"
#include "cache/recent_chunks.h"
#include "cache/trace.h"
#include "cache/workers.h"

namespace dsec::cache {

// Where chunks come from, nearest first.
struct Sources {
  Sources(const std::string& data_dir, const store::Settings& settings);

  Ledger ledger;
  // Verified. The kernel reads a chunk in several pieces, and this spares all but the first its hash, or its
  // fetch if the disk has no room.
  RecentChunks memory{64 * kMiB};
  PackFiles files;
  RecentChunks neighbours{128 * kMiB};  // As the store has them. They came with a chunk that was needed.
  Clock::duration patience;
  std::shared_ptr<store::Objects> store;
  std::shared_ptr<store::Objects> hasty_store;  // The same, with next to no patience.
};

// One pack, for as long as a mount has it open. Every chunk that it gives is verified. Safe across threads.
class OpenPack {
 public:
  OpenPack(Sources& sources, store::Pack pack);
  OpenPack(const OpenPack&) = delete;
  OpenPack& operator=(const OpenPack&) = delete;
  ~OpenPack() { sources_.neighbours.forget(pack_.id); }

  const store::Pack& pack() const { return pack_; }
  void note_is_disk() { is_disk_ = true; }

  // These don't reach the store. Null if this node lacks the chunk.
  Chunk find(uint64_t chunk);
  Chunk find_in_memory(uint64_t chunk) const { return sources_.memory.find(pack_.id, chunk); }

  // From the store, to be kept here if there is room. Throws as store::PackReader does.
  std::vector<Chunk> fetch(Run run, Purpose purpose);
  bool has_room() const { return has_room_; }  // The last fetch was kept.
  void seal_if_whole();

  // The kernel repeats a failed read several times, so after one long wait the next few are short.
  void note_store_is_away();
  bool is_hasty() const { return Clock::now() < hasty_until_.load(); }
  Clock::duration patience() const;

  // Returns what to read ahead.
  Run note_read(Run read);
  Recording recording() const;
  void stop_recording();

 private:
  using Reader = std::shared_ptr<const store::PackReader>;

  Reader saved_reader();
  Reader reader_for_fetch();
  Run with_neighbours(Run run) const;
  std::vector<std::string> gather_stored(const store::PackReader& reader, Run run, Purpose purpose);
  std::string read_from_store(const store::PackReader& reader, Run run, Purpose purpose);

  Sources& sources_;
  const store::Pack pack_;
  std::atomic<Clock::time_point> hasty_until_;
  std::atomic<bool> is_disk_ = false;
  std::atomic<bool> has_room_ = true;
  std::atomic<bool> is_sealing_ = false;
  std::timed_mutex table_fetch_;

  mutable std::mutex mutex_;
  Reader reader_;
  bool has_looked_for_table_ = false;
  Clock::time_point use_noted_at_;
  ReadAhead read_ahead_;
  Recording recording_;
  std::unordered_set<uint64_t> recorded_;
  bool is_recording_ = true;
};

}  // namespace dsec::cache
