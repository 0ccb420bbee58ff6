#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "store/objects.h"

namespace dsec::store {

// A failure that another try may cure.
struct Transient : Error {
  explicit Transient(std::string message) : Error(Code::store_unavailable, std::move(message)) {}
};

// The object that says that a store is there, and in which format. The first write makes it. All nodes
// write the same bytes, so they can't conflict. Safe across threads.
class Marker {
 public:
  static constexpr const char* kKey = "dsec-store";
  static constexpr std::string_view kContents = "1\n";
  static constexpr uint64_t kMostBytes = 4096;

  explicit Marker(const Settings& settings) : url_(settings.url), witness_(settings.witness) {}

  // Whether it is time to read it again.
  bool is_due() const;

  // `read` gives what is under kKey. False for a store that is yet to be made. Throws Transient if that was
  // seen before, and Code::unreadable_data if it is newer.
  bool accept(const std::function<std::optional<std::string>()>& read);

 private:
  using Clock = std::chrono::steady_clock;

  bool has_witness() const;
  void write_witness();

  std::string url_;
  std::string witness_;
  std::atomic<bool> was_seen_ = false;
  std::atomic<bool> is_witnessed_ = false;
  std::atomic<Clock::time_point> due_at_ = Clock::time_point::min();
};

}  // namespace dsec::store
