#include "cache/reliance.h"

#include <algorithm>

#include "base/text.h"

namespace dsec::cache {
namespace {

constexpr uint64_t kRelianceVersion = 1;
constexpr int kRealShare = 5;  // A fifth.

std::string milliseconds_in(Clock::duration time) {
  return std::to_string(time / std::chrono::milliseconds(1));
}

}  // namespace

Reliance::Reliance(const Ledger& ledger, uint64_t generation, std::vector<PackKey> packs)
    : ledger_(ledger), generation_(generation), since_(Clock::now()), packs_(std::move(packs)) {
  std::ranges::sort(packs_);
}

Reliance::Reliance(const Ledger& ledger, const std::string& text) : ledger_(ledger) {
  std::vector<uint64_t> numbers;
  for (const std::string_view word : split(text, ' '))
    numbers.push_back(parse_number<uint64_t>(word).value_or(0));
  if (numbers.size() < 4 || numbers[0] != kRelianceVersion || std::ranges::count(numbers, 0) > 0) {
    throw Error(Code::unreadable_data, "the list of the sandbox's packs is damaged, or from a newer dsec");
  }
  generation_ = numbers[1];
  since_ = Clock::time_point(Clock::duration(numbers[2]));
  packs_.assign(numbers.begin() + 3, numbers.end());
}

std::string Reliance::to_text() const {
  std::string text = std::to_string(kRelianceVersion) + " " + std::to_string(generation_) + " " +
                     std::to_string(since_.time_since_epoch().count());
  for (const PackKey pack : packs_) text += " " + std::to_string(pack);
  return text;
}

std::optional<Error> Reliance::failure_in(Span span) const {
  const auto failure = ledger_.failure_in(packs_, {std::max(span.from, since_), span.to});
  if (!failure) return std::nullopt;
  return failure->within("a read of the sandbox's image failed");
}

std::optional<Error> Reliance::stall_in(Span span) const {
  span.from = std::max(span.from, since_);
  const Clock::duration stalled = ledger_.stalled_in(packs_, span);
  if (stalled == Clock::duration::zero() || stalled * kRealShare < span.to - span.from) return std::nullopt;
  return Error(Code::store_unavailable, "the time ran out after " + milliseconds_in(span.to - span.from) +
                                            " ms, and for " + milliseconds_in(stalled) +
                                            " of them the sandbox's image was waiting for the store");
}

}  // namespace dsec::cache
