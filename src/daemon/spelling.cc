#include "daemon/spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace dsec::daemon {
namespace {

// The letters to add or drop to make one word the other.
size_t distance(std::string_view one, std::string_view other) {
  std::vector<size_t> row(other.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : one) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t best = letter == other[i - 1] ? diagonal : std::min(row[i], row[i - 1]) + 1;
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

}  // namespace

double unlikeness(std::string_view one, std::string_view other) {
  constexpr double kSlip = 0.3;
  const double share =
      static_cast<double>(distance(one, other)) / static_cast<double>(one.size() + other.size() + 1);
  if (one.size() > other.size()) std::swap(one, other);
  return share <= kSlip || (one.size() >= 3 && other.find(one) != std::string_view::npos) ? share : 1;
}

}  // namespace dsec::daemon
