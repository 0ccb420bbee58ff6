#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "node/records.h"
#include "node/tally.h"

namespace dsec::node {

// Runs a step that the next recovery would make up for, so a failure is only logged. False after one.
bool attempt(const std::string& id, const std::function<void()>& step);

struct Survivor {
  Record record;
  std::unique_ptr<backend::Instance> instance;
};

// Holds the records against the host. Sandboxes that still run are returned; the records of the others
// say that they were lost; and whatever else the host has of this node's is removed.
std::vector<Survivor> recover(Records& records, backend::Backend& backend, Tally& tally);

}  // namespace dsec::node
