#include "base/moment.h"

#include <chrono>
#include <cstring>
#include <ctime>

#include "base/text.h"

namespace dsec {

std::optional<double> parse_moment(const std::string& text) {
  std::tm time{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) return std::nullopt;
  const std::string fraction(rest, *rest == '.' ? 1 + std::strspn(rest + 1, "0123456789") : 0);
  rest = ::strptime(rest + fraction.size(), "%z", &time);
  const std::chrono::year_month_day day(std::chrono::year(time.tm_year + 1900),
                                        std::chrono::month(time.tm_mon + 1), std::chrono::day(time.tm_mday));
  if (rest == nullptr || *rest != '\0' || !day.ok()) return std::nullopt;
  const int64_t offset = time.tm_gmtoff;  // timegm() clears it.
  // A double holds no more digits beside the seconds, and would round the rest up into the next one.
  return static_cast<double>(::timegm(&time) - offset) +
         parse_number<double>('0' + fraction.substr(0, 7)).value_or(0);
}

}  // namespace dsec
