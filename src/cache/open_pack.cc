#include "cache/open_pack.h"

#include <algorithm>

#include "base/text.h"

namespace dsec::cache {
namespace {

using namespace std::chrono_literals;
using store::kChunkBytes;

constexpr auto kHastyPatience = 1s;
constexpr auto kHastyTime = 10s;
constexpr uint64_t kMostAhead = 16 * kMiB;

// Python running pytest needs under a third of the requests this way, for less than twice the bytes.
constexpr uint64_t kNeighbourhood = kMiB / kChunkBytes;

store::Settings with_haste(store::Settings settings) {
  settings.patience = std::min<double>(settings.patience, kHastyPatience.count());
  return settings;
}

}  // namespace

Sources::Sources(const std::string& data_dir, const store::Settings& settings)
    : ledger(data_dir),
      files(data_dir, ledger.counters()),
      patience(std::chrono::duration_cast<Clock::duration>(settings.patience * 1s)),
      store(store::open_objects(settings)),
      hasty_store(store::open_objects(with_haste(settings))) {}

OpenPack::OpenPack(Sources& sources, store::Pack pack)
    : sources_(sources), pack_(std::move(pack)), recording_{.author = random_hex(8)} {}

OpenPack::Reader OpenPack::saved_reader() {
  const std::lock_guard lock(mutex_);
  if (reader_ || std::exchange(has_looked_for_table_, true)) return reader_;
  try {
    const std::string table = sources_.files.read_table(pack_);
    if (!table.empty()) reader_ = std::make_shared<store::PackReader>(*sources_.store, pack_, table);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the store's takes its place.
  }
  return reader_;
}

OpenPack::Reader OpenPack::reader_for_fetch() {
  if (!saved_reader()) {
    // One thread fetches the table for all. Behind one that waits for a store that is away, each tries
    // itself.
    const std::unique_lock turn(table_fetch_, kHastyPatience);
    if (!saved_reader()) {
      const store::PackReader fetched(is_hasty() ? *sources_.hasty_store : *sources_.store, pack_);
      sources_.files.write(fetched, 0, {});
      const std::lock_guard lock(mutex_);
      reader_ = std::make_shared<store::PackReader>(*sources_.store, pack_, fetched.table());
    }
  }
  const Reader reader = saved_reader();
  return is_hasty() ? std::make_shared<store::PackReader>(*sources_.hasty_store, pack_, reader->table())
                    : reader;
}

Chunk OpenPack::find(uint64_t chunk) {
  if (Chunk found = find_in_memory(chunk)) return found;
  const Reader reader = saved_reader();
  std::string contents = reader ? sources_.files.read_chunk(pack_, chunk) : "";
  if (contents.empty()) return nullptr;
  if (reader->matches(chunk, contents)) return sources_.memory.keep(pack_.id, chunk, std::move(contents));
  // A fetch puts it in memory before it writes, so one that is half written has come there since.
  Chunk found = find_in_memory(chunk);
  if (!found) ++sources_.ledger.counters().damaged_chunks;
  return found;
}

Run OpenPack::with_neighbours(Run run) const {
  const auto lacks = [&](uint64_t chunk) {
    return chunk < pack_.chunks() && !sources_.neighbours.find(pack_.id, chunk) &&
           !sources_.files.has_chunk(pack_, chunk);
  };
  while (run.first % kNeighbourhood != 0 && lacks(run.first - 1)) --run.first;
  while (run.end % kNeighbourhood != 0 && lacks(run.end)) ++run.end;
  return run;
}

std::vector<std::string> OpenPack::gather_stored(const store::PackReader& reader, Run run, Purpose purpose) {
  std::vector<std::string> stored(run.size());
  Run missing{run.end, run.first};
  for (uint64_t chunk = run.first; chunk < run.end; ++chunk) {
    if (const Chunk found = sources_.neighbours.take(pack_.id, chunk)) {
      stored[chunk - run.first] = *found;
    } else {
      missing = {std::min(missing.first, chunk), chunk + 1};
    }
  }
  if (missing.first == run.end) return stored;

  const Run asked = purpose == Purpose::demand && !is_disk_ ? with_neighbours(missing) : missing;
  uint64_t chunk = asked.first;
  for (std::string& bytes : reader.read_stored(asked.first, asked.size())) {
    if (chunk >= run.first && chunk < run.end) {
      stored[chunk - run.first] = std::move(bytes);
    } else {
      sources_.neighbours.keep(pack_.id, chunk, std::move(bytes));
    }
    ++chunk;
  }
  hasty_until_ = Clock::time_point();
  ++sources_.ledger.counters().fetches;
  return stored;
}

std::string OpenPack::read_from_store(const store::PackReader& reader, Run run, Purpose purpose) {
  try {
    return reader.unpack(run.first, gather_stored(reader, run, purpose));
  } catch (const Error& error) {
    if (error.code() != Code::unreadable_data) throw;
  }
  // The bytes may have been spoiled on their way, or the store repaired since they came.
  return reader.unpack(run.first, reader.read_stored(run.first, run.size()));
}

std::vector<Chunk> OpenPack::fetch(Run run, Purpose purpose) {
  const Reader reader = reader_for_fetch();
  const std::string contents = read_from_store(*reader, run, purpose);
  std::vector<Chunk> chunks;
  chunks.reserve(run.size());
  for (uint64_t i = 0; i < run.size(); ++i) {
    chunks.push_back(
        sources_.memory.keep(pack_.id, run.first + i, contents.substr(i * kChunkBytes, kChunkBytes)));
  }
  const bool is_kept = sources_.files.write(*reader, run.first, contents);
  if (!is_kept) sources_.ledger.counters().unstored_bytes += contents.size();
  has_room_ = is_kept;
  return chunks;
}

void OpenPack::seal_if_whole() {
  const Reader reader = saved_reader();
  if (!reader || is_sealing_.exchange(true)) return;
  if (sources_.files.awaits_seal(pack_)) sources_.files.seal(*reader);
  is_sealing_ = false;
}

// Not renewed by a hasty failure, or a store that is merely slow would never be waited for again.
void OpenPack::note_store_is_away() {
  if (!is_hasty()) hasty_until_ = Clock::now() + kHastyTime;
}

Clock::duration OpenPack::patience() const {
  return is_hasty() ? std::min<Clock::duration>(sources_.patience, kHastyPatience) : sources_.patience;
}

Run OpenPack::note_read(Run read) {
  const std::lock_guard lock(mutex_);
  if (const auto now = Clock::now(); now > use_noted_at_ + 1s) {
    use_noted_at_ = now;
    sources_.files.note_use(pack_.id);
  }
  for (uint64_t chunk = read.first; is_recording_ && chunk < read.end; ++chunk) {
    if (!recorded_.insert(chunk).second) continue;
    recording_.is_cut = recording_.chunks.size() == Trace::most_chunks(pack_);
    is_recording_ = !recording_.is_cut;
    if (is_recording_) recording_.chunks.push_back(chunk);
  }
  // What a small cache can't hold until it is read would only be fetched twice.
  const uint64_t most = std::min(kMostAhead, sources_.ledger.counters().limit_bytes / 8);
  const Run ahead = read_ahead_.note_read(read, most / kChunkBytes);
  return {std::min(ahead.first, pack_.chunks()), std::min(ahead.end, pack_.chunks())};
}

Recording OpenPack::recording() const {
  const std::lock_guard lock(mutex_);
  return recording_;
}

void OpenPack::stop_recording() {
  const std::lock_guard lock(mutex_);
  is_recording_ = false;
  recorded_ = {};
}

}  // namespace dsec::cache
