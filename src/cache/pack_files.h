#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "cache/ledger.h"
#include "store/pack.h"

namespace dsec::cache {

// The cache on the disk: a sparse file for each pack, with chunks where they belong and the table after
// them. Its access time is the pack's last use. Nothing read from it is trusted, so nothing is synced, and
// any number of threads and processes may share it. A file loses chunks only by being removed.
//
// These calls don't throw for what the disk does: a cache that can't be read is empty, and one that can't be
// written stays so.
class PackFiles {
 public:
  PackFiles(const std::string& data_dir, Counters& counters);

  // Empty if it is not there.
  std::string read_table(const store::Pack& pack) const;
  std::string read_chunk(const store::Pack& pack, uint64_t chunk) const;
  bool has_chunk(const store::Pack& pack, uint64_t chunk) const;

  // Evicts what it must. False if there is no room even so.
  bool write(const store::PackReader& reader, uint64_t first_chunk, std::string_view contents);

  bool note_use(const std::string& pack_id) const;  // False if the cache has nothing of it.

  // Counts what is stored, and evicts what is past the limit.
  void take_stock();

  // A pack that has all its chunks can be sealed: checked, synced and marked, until the next write to it.
  bool awaits_seal(const store::Pack& pack) const;
  void seal(const store::PackReader& reader) const;

  // Empty unless it is sealed. It is not evicted while the descriptor is open.
  Fd open_sealed(const store::Pack& pack) const;

 private:
  Fd open(const std::string& pack_id, int flags) const;
  Fd lock_directory(int kind) const;
  bool reserve(uint64_t bytes);
  void evict_for(int directory, uint64_t bytes);

  std::string directory_;
  Counters& counters_;
};

// How much of the pack's own bytes the cache has.
uint64_t bytes_in_cache(const std::string& data_dir, const store::Pack& pack);

// What the cache and the images' metadata may take together if `size_mb` is 0: a share of their disk.
uint64_t limit_in_bytes(const std::string& data_dir, uint64_t size_mb);

}  // namespace dsec::cache
