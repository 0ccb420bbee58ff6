#include "node/needs.h"

#include <cmath>

namespace dsec::node {
namespace {

constexpr int64_t kCoreParts = iam::kResources[iam::kCores].parts;
constexpr int64_t kGpuParts = iam::kResources[iam::kGpus].parts;
constexpr double kLeastCores = 0.01;

}  // namespace

iam::Amounts need_of(const backend::Limits& limits, std::optional<gpu::Mode> gpu, size_t gpu_sharers) {
  iam::Amounts need{};
  need[iam::kCores] = std::llround(limits.cpu_cores.value_or(1) * kCoreParts);
  need[iam::kMemory] = static_cast<int64_t>(limits.memory_bytes / kMiB);
  const auto sharers = static_cast<int64_t>(gpu == gpu::Mode::shared ? gpu_sharers : 1);
  if (gpu) need[iam::kGpus] = std::max<int64_t>(kGpuParts / sharers, 1);
  return need;
}

iam::Amounts need_of(const Record& record, size_t gpu_sharers) {
  const SandboxSpec& spec = record.spec;
  iam::Amounts need = need_of(
      spec.limits(), spec.gpu ? std::optional(gpu::parse_mode(*spec.gpu)) : std::nullopt, gpu_sharers);
  need[iam::kSandboxes] = 1;
  // A full VM's disk may say how much it has, which is known once it has started.
  if (spec.computer)
    need[iam::kMemory] = record.hardware ? record.hardware->memory_mb : spec.computer->memory_mb.value_or(1);
  return need;
}

bool bound_cores(std::optional<double>& cores, const iam::Owner& owner, const iam::Ledger& ledger) {
  const int64_t quota = ledger.quota_of(owner)[iam::kCores];
  if (cores || quota == iam::kUnlimited) return false;
  cores = std::clamp(static_cast<double>(quota) / kCoreParts, kLeastCores, 1.0);
  return true;
}

}  // namespace dsec::node
