#pragma once

#include <algorithm>
#include <chrono>
#include <memory>

#include "backend/backend.h"
#include "base/error.h"
#include "wire/messages.h"

namespace dsec::node {

// A program that can't read its image just fails, or crashes, and looks like any other. These checks
// throw the platform's error for whatever ran while a read of the sandbox's layers failed.
class LayerBlame {
 public:
  using Time = std::chrono::steady_clock::time_point;  // Its default stands for the sandbox's start.

  static constexpr const char* kLoss = "the process that served its image has died";

  // Null for a sandbox whose layers are all on this node.
  LayerBlame(std::shared_ptr<const cache::Reliance> reliance, bool is_adopted)
      : reliance_(std::move(reliance)), first_command_(is_adopted ? Time() : Time::max()) {}

  void note_command(Time began) { first_command_ = std::min(first_command_, began); }

  bool are_lost() const;

  void check_since(Time began) const;
  void check_since_first_command() const {
    check_since(std::min(first_command_, std::chrono::steady_clock::now()));
  }
  void check(const wire::Exit& exit) const;
  void check(const Error& error, Time call_began) const;

 private:
  void check_between(Time began, Time ended, bool timed_out) const;

  std::shared_ptr<const cache::Reliance> reliance_;
  Time first_command_;
};

}  // namespace dsec::node
