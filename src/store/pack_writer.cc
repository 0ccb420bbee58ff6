#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/on_failure.h"
#include "digest/sha256.h"
#include "store/pack.h"
#include "store/pack_table.h"
#include "store/parallel.h"

namespace dsec::store {
namespace {

// On a Debian tree, level 3 saves 6% more and takes 1.7 times as long; -1 is 12% larger and 1.3 times as
// fast.
constexpr int kLevel = 1;
constexpr uint64_t kChunksInBatch = 8;

struct Batch {
  std::string stored;
  std::string rows;
};

void read_chunk(int file, std::string& buffer, uint64_t at) {
  for (size_t filled = 0; filled < buffer.size();) {
    const size_t count =
        check(::pread(file, &buffer[filled], buffer.size() - filled, at + filled), "read a file to pack");
    if (count == 0) throw Error(Code::internal, "a file shrank while it was packed");
    filled += count;
  }
}

// One thread's buffers.
class Compressor {
 public:
  const Batch& compress(int file, const Pack& pack, uint64_t first) {
    if (!context_) throw std::bad_alloc();
    batch_.stored.clear();
    batch_.rows.clear();
    for (uint64_t chunk = first; chunk < std::min(first + kChunksInBatch, pack.chunks()); ++chunk) {
      plain_.resize(chunk_bytes(pack, chunk));
      read_chunk(file, plain_, chunk * kChunkBytes);
      const size_t size = ZSTD_compressCCtx(context_.get(), packed_.data(), packed_.size(), plain_.data(),
                                            plain_.size(), kLevel);
      if (ZSTD_isError(size) != 0)
        throw Error(Code::internal, std::string("zstd: ") + ZSTD_getErrorName(size));
      const std::string_view stored = size < plain_.size() ? std::string_view(packed_.data(), size) : plain_;
      batch_.stored += stored;
      append_row(batch_.rows, {static_cast<uint32_t>(stored.size()), Sha256().add(plain_).finish()});
    }
    return batch_;
  }

 private:
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string plain_;
  std::string packed_ = std::string(ZSTD_compressBound(kChunkBytes), '\0');
  Batch batch_;
};

// Threads compress batches side by side, and take their places in the pack in turn.
class Packer {
 public:
  Packer(int from, int to) : from_(from), to_(to) {
    struct stat status{};
    check(::fstat(from, &status), "examine a file to pack");
    pack_.bytes = status.st_size;
  }

  Pack run() {
    const size_t threads = std::min<size_t>(std::clamp(std::thread::hardware_concurrency(), 2U, 8U),
                                            pack_.chunks() / kChunksInBatch + 1);
    in_parallel(threads, threads, [this](size_t /*thread*/) {
      const OnFailure wake_the_others([this] { fail(); });
      work();
    });
    append_trailer(table_, pack_.bytes);
    write_at(table_, pack_.stored_bytes);
    pack_.stored_bytes += table_.size();
    pack_.id = sha256_hex(table_);
    return pack_;
  }

 private:
  void work() {
    Compressor compressor;
    for (uint64_t first = 0; (first = begun_.fetch_add(kChunksInBatch)) < pack_.chunks();) {
      const Batch& batch = compressor.compress(from_, pack_, first);
      std::unique_lock lock(mutex_);
      turn_.wait(lock, [&] { return placed_ == first || has_failed_; });
      if (has_failed_) return;
      const uint64_t at = pack_.stored_bytes;
      pack_.stored_bytes += batch.stored.size();
      table_ += batch.rows;
      placed_ += kChunksInBatch;
      lock.unlock();
      turn_.notify_all();
      write_at(batch.stored, at);
    }
  }

  void fail() {
    const std::lock_guard lock(mutex_);
    has_failed_ = true;
    turn_.notify_all();
  }

  void write_at(std::string_view bytes, uint64_t at) const {
    for (size_t done = 0; done < bytes.size();) {
      done += check(::pwrite(to_, &bytes[done], bytes.size() - done, at + done), "write a pack");
    }
  }

  int from_;
  int to_;
  Pack pack_;
  std::string table_;
  std::atomic<uint64_t> begun_ = 0;  // In chunks, as is placed_.
  uint64_t placed_ = 0;
  bool has_failed_ = false;
  std::mutex mutex_;
  std::condition_variable turn_;
};

}  // namespace

Pack write_pack(int from, int to) { return Packer(from, to).run(); }

}  // namespace dsec::store
