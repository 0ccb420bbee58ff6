#include "store/bounded_calls.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "store/marker.h"
#include "web/backoff.h"

namespace dsec::store {
namespace {

constexpr int kMostLeftBehind = 256;
constexpr double kShortestWait = 0.25;

struct Call {
  std::mutex mutex;
  std::condition_variable ended;
  std::chrono::steady_clock::time_point deadline;
  bool has_ended = false;
  bool is_left = false;
  std::exception_ptr failure;

  void allow(double seconds) {
    deadline =
        std::chrono::steady_clock::now() + std::chrono::microseconds(static_cast<int64_t>(seconds * 1e6));
  }
};

}  // namespace

void BoundedCalls::run_once(const std::function<void(const Headway&)>& work, double first_wait) const {
  if (*left_behind_ >= kMostLeftBehind) throw Transient("it doesn't answer");
  const auto call = std::make_shared<Call>();
  call->allow(first_wait);
  std::thread([call, work, patience = patience_, left_behind = left_behind_] {
    std::exception_ptr failure;
    try {
      work([&] {
        const std::lock_guard lock(call->mutex);
        if (call->is_left) throw Error(Code::store_unavailable, "the caller has left");
        call->allow(patience);
      });
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(call->mutex);
    call->failure = std::move(failure);
    call->has_ended = true;
    if (call->is_left) --*left_behind;
    call->ended.notify_one();
  }).detach();

  std::unique_lock lock(call->mutex);
  while (!call->has_ended) {
    if (std::chrono::steady_clock::now() >= call->deadline) {
      call->is_left = true;
      ++*left_behind_;
      throw Error(Code::store_unavailable, "it doesn't answer");
    }
    call->ended.wait_until(lock, std::chrono::steady_clock::time_point(call->deadline));
  }
  if (call->failure) std::rethrow_exception(call->failure);
}

void BoundedCalls::run(const std::function<void(const Headway&)>& work) const {
  web::Backoff backoff(patience_);
  while (true) {
    try {
      return run_once(work, std::max(backoff.seconds_left(), kShortestWait));
    } catch (const Transient&) {
      if (!backoff.pause()) throw;
    }
  }
}

}  // namespace dsec::store
