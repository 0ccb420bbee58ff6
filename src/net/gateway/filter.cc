#include "net/gateway/filter.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/error.h"
#include "net/gateway/filter_object.h"

namespace dsec::net {
namespace {

static_assert(kNameAddresses.first == DSEC_NAME_ADDRESSES && kNameAddresses.mask() == DSEC_RANGE_MASK &&
              kSandboxAddresses.first == DSEC_SANDBOX_ADDRESSES &&
              kSandboxAddresses.mask() == DSEC_RANGE_MASK && kGatewayAddress == DSEC_GATEWAY_ADDRESS &&
              kSandboxAddresses.size() <= DSEC_MAX_LINKS);
static_assert(kMaxRules + kMaxClosedRanges + kClosedRanges.size() + kPrivateRanges.size() <= DSEC_MAX_ROWS);

}  // namespace

Filter::Filter()
    : object_(::bpf_object__open_mem(filter_object().data(), filter_object().size(), nullptr),
              ::bpf_object__close),
      ring_(nullptr, ::ring_buffer__free) {
  if (!object_ || ::bpf_object__load(object_.get()) < 0) {
    const Error error = system_error("network rules need eBPF, and the kernel refuses dsec's filter");
    throw error.code() == Code::internal ? Error(Code::missing_feature, error.what()) : error;
  }
  const auto receive = [](void* self, void* bytes, size_t) {
    const auto* const event = static_cast<const FilterEvent*>(bytes);
    static_cast<Filter*>(self)->handle_({event->link,
                                         static_cast<FilterFate>(event->fate),
                                         {reinterpret_cast<const char*>(&event->headers[0]), event->size}});
    return 0;
  };
  ring_.reset(::ring_buffer__new(events_fd(), receive, this, nullptr));
  if (!ring_) throw system_error("read the filter's events");
}

int Filter::link_program() const {
  return ::bpf_program__fd(::bpf_object__find_program_by_name(object_.get(), "judge"));
}

int Filter::loopback_program() const {
  return ::bpf_program__fd(::bpf_object__find_program_by_name(object_.get(), "admit"));
}

int Filter::events_fd() const { return ::bpf_object__find_map_fd_by_name(object_.get(), "events"); }

void Filter::set(uint32_t link, Address address, const Policy& policy) const {
  FilterLink entry{.address = address};
  if (policy.rows().size() > DSEC_MAX_ROWS)
    throw Error(Code::limit_exceeded, "the filter has no room for so many rules");
  for (const Policy::Row& row : policy.rows()) {
    entry.rows[entry.row_count++] = {row.range.first,
                                     row.ports.first,
                                     row.ports.last,
                                     static_cast<uint8_t>(row.range.prefix),
                                     static_cast<uint8_t>(row.ports.protocol),
                                     static_cast<uint8_t>(row.effect == Policy::Row::Effect::opens)};
  }
  check(::bpf_map_update_elem(::bpf_object__find_map_fd_by_name(object_.get(), "links"), &link, &entry,
                              BPF_ANY),
        "give the kernel a sandbox's rules");
}

void Filter::erase(uint32_t link) const {
  ::bpf_map_delete_elem(::bpf_object__find_map_fd_by_name(object_.get(), "links"), &link);
}

void Filter::take_events(std::function<void(const Event&)> handle) {
  handle_ = std::move(handle);
  ::ring_buffer__consume(ring_.get());
}

}  // namespace dsec::net
