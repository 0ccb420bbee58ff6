#include "builder/cache_mounts.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/accounts.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "digest/sha256.h"
#include "tree/walk.h"

namespace dsec::builder {
namespace {

struct Scales : tree::Sink {
  bool wants(const tree::Entry& entry) override {
    bytes += entry.size;
    return false;
  }
  void begin(const tree::Entry& /*entry*/) override {}
  void write(std::string_view /*data*/) override {}
  void finish() override {}

  uint64_t bytes = 0;
};

uint64_t bytes_in(Fd directory) {
  Scales scales;
  try {
    tree::walk(std::move(directory), "a cache mount", scales);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): one that is too deep to measure must still go.
  }
  return scales.bytes;
}

}  // namespace

// A change of how they are kept takes a new number here, and collect() removes the old ones.
std::string CacheMounts::Cache::key() const {
  return sha256_hex(fmt::format("1{} {:o} {} {} {}", realm, mode, uid, gid, id));
}

CacheMounts::Use CacheMounts::use(const Cache& cache, const std::function<void()>& while_waiting) {
  Use use;
  if (cache.is_locked)
    use.lock = std::make_unique<image::KeyedMutex::Lock>(locks_, cache.key(), while_waiting);
  const std::lock_guard lock(mutex_);
  const Fd all = ensure_directory_at(AT_FDCWD, path_, 0700);
  ensure_directory_at(all.get(), cache.key(), 0700);
  use.directory = open_at(all.get(), cache.key(), O_RDONLY | O_DIRECTORY);
  const int directory = use.directory.get();
  check(::flock(directory, LOCK_SH), "lock a cache mount");
  struct stat status{};
  check(::fstat(directory, &status), "look at a cache mount");
  if (status.st_uid == 0) {  // It is new: no sandbox has that id.
    check(::fchmod(directory, cache.mode), "set a cache mount's mode");
    check(::fchown(directory, kFirstHostId + cache.uid, kFirstHostId + cache.gid),
          "set a cache mount's owner");
  }
  return use;
}

store::Collected CacheMounts::collect(bool is_dry_run) {
  store::Collected collected;
  if (!exists_at(AT_FDCWD, path_)) return collected;
  const Fd all = open_at(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY);
  for (const std::string& name : names_in(all.get())) {
    std::unique_lock lock(mutex_);
    Fd directory = open_at(all.get(), name, O_RDONLY | O_DIRECTORY);
    if (::flock(directory.get(), LOCK_EX | LOCK_NB) < 0) continue;
    ::flock(directory.get(), LOCK_UN);
    // Out of the way, so that no step gets half of it.
    const std::string doomed = "removed-" + random_hex(8);
    if (!is_dry_run)
      check(::renameat(all.get(), name.c_str(), all.get(), doomed.c_str()), "remove a cache mount");
    lock.unlock();
    ++collected.objects;
    collected.bytes += bytes_in(std::move(directory));
    if (!is_dry_run) remove_tree_at(all.get(), doomed);
  }
  return collected;
}

}  // namespace dsec::builder
