#pragma once

#include "iam/ledger.h"
#include "node/capacity/gpus.h"
#include "node/record.h"

// What sandboxes and calls count as against a quota: their limits, whatever they really use.
namespace dsec::node {

iam::Amounts need_of(const backend::Limits& limits, std::optional<gpu::Mode> gpu, size_t gpu_sharers);
iam::Amounts need_of(const Record& record, size_t gpu_sharers);

// Work with no limit on its CPU counts as one core, and under a quota it is held to that. True if so.
bool bound_cores(std::optional<double>& cores, const iam::Owner& owner, const iam::Ledger& ledger);

}  // namespace dsec::node
