#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dsec::iam {

enum Resource : uint8_t { kSandboxes, kCores, kMemory, kGpus, kStoredBytes };

struct ResourceKind {
  Resource resource;
  std::string_view name;  // Public and stored. A quota's has "max_" before it.
  int64_t parts;          // Of one unit. Amounts count these, so that sums are exact.

  std::string quota_name() const { return "max_" + std::string(name); }
  std::string show(int64_t amount) const;
  int64_t amount_of(double units) const;  // Throws Code::invalid_argument unless it is within bounds.
};

inline constexpr std::array kResources{
    ResourceKind{kSandboxes, "sandboxes", 1}, ResourceKind{kCores, "cpu_cores", 1000},
    ResourceKind{kMemory, "memory_mb", 1}, ResourceKind{kGpus, "gpus", 1000},
    ResourceKind{kStoredBytes, "stored_bytes", 1}};

using Amounts = std::array<int64_t, kResources.size()>;

void add(Amounts& total, const Amounts& more, int64_t times = 1);

inline constexpr int64_t kUnlimited = INT64_MAX;
inline constexpr Amounts kNoQuota{kUnlimited, kUnlimited, kUnlimited, kUnlimited, kUnlimited};

Amounts least_of(Amounts one, const Amounts& other);

using QuotaChange = std::array<std::optional<int64_t>, kResources.size()>;  // Null leaves a limit as it is.

std::string describe(const QuotaChange& change);

}  // namespace dsec::iam
