#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.h"
#include "tree/entry.h"

// The holes of a sparse file travel as zeros, and sinks may turn zeros into holes again.
namespace dsec::tree {

// Holes cost their maker nothing and every reader time, so one tree may have only so many.
class HoleBudget {
 public:
  static constexpr uint64_t kBytes = 16 * kGiB;

  // Throws Code::limit_exceeded, naming the file.
  void spend(uint64_t bytes, std::string_view path);

 private:
  uint64_t left_ = kBytes;
};

void write_zeros(Sink& sink, uint64_t count);
bool all_zeros(std::string_view data);

}  // namespace dsec::tree
