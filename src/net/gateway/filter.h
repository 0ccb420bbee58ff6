#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "net/gateway/filter_maps.h"
#include "net/policy.h"

struct bpf_object;
struct ring_buffer;

namespace dsec::net {

// filter.bpf.c, loaded into the kernel.
class Filter {
 public:
  struct Event {
    uint32_t link = 0;
    FilterFate fate = DSEC_HELD;
    std::string_view headers;
  };

  Filter();  // Throws Code::missing_feature if the kernel won't have it.
  Filter(const Filter&) = delete;
  Filter& operator=(const Filter&) = delete;

  int link_program() const;
  int loopback_program() const;

  // In one step. A link that has no entry passes nothing.
  void set(uint32_t link, Address address, const Policy& policy) const;
  void erase(uint32_t link) const;

  int events_fd() const;
  void take_events(std::function<void(const Event&)> handle);  // Which must not throw.

 private:
  std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  std::function<void(const Event&)> handle_;
};

}  // namespace dsec::net
