#pragma once

#include <boost/json/object.hpp>
#include <functional>

#include "node/services.h"

// A sandbox on its way to another node: files in the shared store, and a manifest that has all else.
// docs/store.md gives the format.
namespace dsec::node {

// What a sandbox has been through, as far as its record doesn't say.
struct Past {
  std::vector<int64_t> precedents;
  uint64_t timeouts = 0;
  uint64_t cut_outputs = 0;
};

struct Parcel {
  Record record;
  Past past;
  backend::Origin origin;
  Fd log;
  uint64_t log_bytes = 0;
};

// Doesn't block. Throws Code::unreadable_data for a manifest that is damaged or newer.
Record record_in(const boost::json::object& manifest);

// These block. `require_wanted` is called often, on any thread, and throws to stop the work. After a failure
// of the first two, nothing is left of that.
using WantCheck = std::function<void()>;
boost::json::object write_parcel(Services& services, const Parcel& parcel, const WantCheck& require_wanted);
Parcel read_parcel(Services& services, const boost::json::object& manifest, const WantCheck& require_wanted);
void remove_parcel(Services& services, const boost::json::object& manifest);

}  // namespace dsec::node
