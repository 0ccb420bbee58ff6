#pragma once

#include <vector>

#include "backend/backend.h"
#include "image/store.h"
#include "node/audit/finding.h"
#include "node/setting.h"

namespace dsec::node {

// How a sandbox's system programs differ from its images'. It reads no file's contents, looks at a bounded
// number of names, and says so when it stopped short. May block.
std::vector<Finding> find_program_changes(image::Store& store, const backend::Instance& instance,
                                          const Setting& setting);

}  // namespace dsec::node
