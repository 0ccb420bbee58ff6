#pragma once

#include <atomic>

#include "base/error.h"
#include "image/store.h"
#include "oci/pull_request.h"

namespace dsec::oci {

// What the threads of one pull or import share with whoever waits for them.
struct Job {
  std::atomic<bool> is_cancelled = false;
  std::atomic<bool> may_replace = true;  // Or else an image that has the name keeps it.
  image::Reuse reuse = image::Reuse::known_layers;
  image::Maker maker;
  std::atomic<uint64_t> bytes_done = 0;
  std::atomic<uint64_t> bytes_total = 0;
  std::atomic<uint64_t> layers_done = 0;
  std::atomic<uint64_t> layers_total = 0;

  Progress progress() const { return {bytes_done, bytes_total, layers_done, layers_total}; }

  void check() const {
    if (is_cancelled) throw Error(Code::unavailable, "it was cancelled");
  }
};

}  // namespace dsec::oci
