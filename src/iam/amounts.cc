#include "iam/amounts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"

namespace dsec::iam {

std::string ResourceKind::show(int64_t amount) const {
  if (amount == kUnlimited) return "unlimited";
  return fmt::format("{:.16g}", static_cast<double>(amount) / static_cast<double>(parts));
}

int64_t ResourceKind::amount_of(double units) const {
  constexpr int64_t kMost = int64_t{1} << 53;  // JSON's numbers are exact up to here.
  const int64_t most = kMost / parts;
  if (units > 0 && units * static_cast<double>(parts) < 1 && parts > 1)
    throw Error(Code::invalid_argument, fmt::format("{} must be 0, or at least {}", quota_name(), show(1)));
  if (units >= 0 && units <= static_cast<double>(most) && (parts > 1 || units == std::floor(units)))
    return std::llround(units * static_cast<double>(parts));
  throw Error(Code::invalid_argument, fmt::format("{} must be a {}number from 0 to {}, not {}", quota_name(),
                                                  parts > 1 ? "" : "whole ", most, units));
}

void add(Amounts& total, const Amounts& more, int64_t times) {
  for (const ResourceKind& kind : kResources) total[kind.resource] += more[kind.resource] * times;
}

Amounts least_of(Amounts one, const Amounts& other) {
  for (const ResourceKind& kind : kResources)
    one[kind.resource] = std::min(one[kind.resource], other[kind.resource]);
  return one;
}

std::string describe(const QuotaChange& change) {
  std::vector<std::string> limits;
  for (const ResourceKind& kind : kResources) {
    if (const auto limit = change[kind.resource])
      limits.push_back(kind.quota_name() + " " + kind.show(*limit));
  }
  return fmt::format("{}", fmt::join(limits, ", "));
}

}  // namespace dsec::iam
