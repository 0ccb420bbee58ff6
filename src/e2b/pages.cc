#include "e2b/pages.h"

#include <fmt/format.h>

#include "base/text.h"

namespace dsec::e2b {
namespace {

constexpr int64_t kMostOnPage = 100;

std::string place_of(const Listed& item) {
  return fmt::format("{:020}-{}", static_cast<int64_t>(item.created_at * 1e6), to_hex(item.name));
}

json::array cut_page(const Visit& visit, std::vector<Listed>& all) {
  const int64_t limit = visit.number("limit").value_or(kMostOnPage);
  if (limit < 1 || limit > kMostOnPage) throw Error(Code::invalid_argument, "limit must be from 1 to 100");
  const std::string order = visit.query("order");
  if (!order.empty() && order != "asc" && order != "desc")
    throw Error(Code::invalid_argument, "order must be asc or desc, not " + quote(order));
  const std::string token = visit.query("nextToken");
  if (!token.empty() && token.find('-') != 20)
    throw Error(Code::invalid_argument, "nextToken is none that a listing gave");

  const auto precedes = [&](const std::string& one, const std::string& other) {
    return order == "asc" ? one < other : other < one;
  };
  std::map<std::string, json::object*, decltype(precedes)> sorted(precedes);
  for (Listed& item : all) sorted.emplace(place_of(item), &item.description);
  json::array page;
  auto next = token.empty() ? sorted.begin() : sorted.upper_bound(token);
  for (; next != sorted.end() && std::ssize(page) < limit; ++next) page.push_back(std::move(*next->second));
  if (next != sorted.end()) visit.exchange.set_head(200, {{"X-Next-Token", std::prev(next)->first}});
  return page;
}

}  // namespace

Task<> answer_page(Visit& visit, std::vector<Listed> all) {
  const json::value page = cut_page(visit, all);
  co_await visit.answer(200, page);
}

}  // namespace dsec::e2b
