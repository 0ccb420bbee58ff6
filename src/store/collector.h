#pragma once

#include "store/catalog.h"

// A user writes its claim or hold, and then looks for notices. A collector writes its notice, and then
// looks for claims, holds and names. So at least one of the two sees the other.
namespace dsec::store {

Collected collect_garbage(const std::shared_ptr<Objects>& objects, bool is_dry_run,
                          const std::stop_token& stop);

// Returns once no collector means to remove any of the packs.
void wait_for_collectors(Objects& objects, const std::vector<std::string>& packs);

}  // namespace dsec::store
