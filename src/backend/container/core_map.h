#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

namespace dsec::backend {

using Cores = std::vector<int>;  // Ascending.

// Spreads the sandboxes that are pinned to some of the host's cores. The kernel fits all other work around
// them. Safe across threads.
class CoreMap {
 public:
  // One sandbox's place. Not safe across threads.
  class Seat {
   public:
    Seat(CoreMap& map, size_t count);  // On the quietest cores.
    Seat(CoreMap& map, Cores cores);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    const Cores& cores() const { return cores_; }

    // `demand` is how many cores it would keep busy. True if that has moved it to quieter ones.
    bool set_demand(double demand);

   private:
    void add_load(int sign) const;

    CoreMap& map_;
    Cores cores_;
    int64_t load_ = 1;  // On each core. Never 0, so that idle sandboxes spread too.
  };

  explicit CoreMap(const Cores& cores);

  size_t size() const { return size_; }

 private:
  Cores quietest(size_t count, const Cores& present) const;

  size_t size_;
  std::mutex mutex_;
  std::map<int, int64_t> loads_;  // In thousandths of a busy thread.
};

}  // namespace dsec::backend
