#include "tar/pipe.h"

#include <array>
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>

#include "base/units.h"

namespace dsec::tar {
namespace {

constexpr size_t kPieceBytes = 512 * kKiB;
constexpr size_t kPieces = 8;

class Pipe {
 public:
  void fill_from(const Input& source) {
    for (size_t next = 0;; ++next) {
      wait([&] { return next - emptied_ < kPieces || closed_; });
      if (closed_) return;
      Piece& piece = pieces_[next % kPieces];
      try {
        if (!piece.room) piece.room = std::make_unique_for_overwrite<char[]>(kPieceBytes);
        piece.unread = {piece.room.get(), source({piece.room.get(), kPieceBytes})};
      } catch (...) {
        piece.failure = std::current_exception();
      }
      const bool is_last = piece.is_last = piece.unread.size() < kPieceBytes;
      change([&] { ++filled_; });
      if (is_last) return;
    }
  }

  size_t read(std::span<char> buffer) {
    for (size_t count = 0;;) {
      wait([&] { return emptied_ < filled_; });
      Piece& piece = pieces_[emptied_ % kPieces];
      if (piece.failure) std::rethrow_exception(piece.failure);
      const size_t taken = piece.unread.copy(buffer.data() + count, buffer.size() - count);
      piece.unread.remove_prefix(taken);
      count += taken;
      if (count == buffer.size() || piece.is_last) return count;
      change([&] { ++emptied_; });
    }
  }

  void close() {
    change([&] { closed_ = true; });
  }

 private:
  struct Piece {
    std::unique_ptr<char[]> room;
    std::string_view unread;
    std::exception_ptr failure;
    bool is_last = false;
  };

  void wait(const auto& is_ready) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, is_ready);
  }

  void change(const auto& step) {
    std::unique_lock lock(mutex_);
    step();
    lock.unlock();
    changed_.notify_one();
  }

  std::array<Piece, kPieces> pieces_;  // A ring. Those between the two counts are the reader's.
  size_t emptied_ = 0;
  size_t filled_ = 0;
  std::atomic<bool> closed_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace

void pipe(const Input& source, const std::function<void(const Input&)>& consume) {
  Pipe pipe;
  std::future<void> consuming = std::async(std::launch::async, [&] {
    try {
      consume([&](std::span<char> buffer) { return pipe.read(buffer); });
    } catch (...) {
      pipe.close();
      throw;
    }
    pipe.close();
  });
  pipe.fill_from(source);
  consuming.get();
}

}  // namespace dsec::tar
