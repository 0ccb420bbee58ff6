#include "net/cutoff.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <cctype>
#include <cmath>

#include "base/error.h"
#include "base/moment.h"
#include "base/text.h"

namespace dsec::net {
namespace {

constexpr std::string_view kHidingPrefix = "pypi:";
constexpr size_t kMaxPackageBytes = 200;

std::optional<std::string> normalized(std::string_view name, bool takes_wildcards) {
  std::string normal;
  for (const unsigned char byte : name) {
    const bool is_separator = byte == '-' || byte == '_' || byte == '.';
    if (!is_separator && std::isalnum(byte) == 0 && (!takes_wildcards || byte != '*')) return std::nullopt;
    if (!is_separator || !normal.ends_with('-'))
      normal += is_separator ? '-' : static_cast<char>(std::tolower(byte));
  }
  if (normal.empty() || normal.size() > kMaxPackageBytes || normal.front() == '-' || normal.back() == '-')
    return std::nullopt;
  return normal;
}

}  // namespace

std::optional<std::string> normal_package(std::string_view name) { return normalized(name, false); }

std::optional<int64_t> parse_second(const std::string& text) {
  const std::optional<double> moment = parse_moment(text);
  return moment ? std::optional(std::llround(std::floor(*moment))) : std::nullopt;
}

std::optional<std::string> parse_hiding(std::string_view key) {
  if (!boost::algorithm::istarts_with(key, kHidingPrefix)) return std::nullopt;
  key.remove_prefix(kHidingPrefix.size());
  if (parse_number<uint16_t>(key)) return std::nullopt;  // A port.
  if (key.starts_with('>')) {
    const std::string date(key.substr(1));
    const auto moment = parse_second(date.find('T') == std::string::npos ? date + "T23:59:59Z" : date);
    if (moment && std::ranges::all_of(date, [](char byte) { return byte > ' '; }))
      return ">" + std::to_string(*moment);
    throw Error(Code::invalid_argument,
                "write the date as 2024-03-01, or as 2024-03-01T12:00:00Z with its zone");
  }
  auto pattern = normalized(key, true);
  // A date that lacks its sign would hide a package that nobody has, and leave the future open.
  const bool is_like_date = key.find_first_not_of("0123456789-") == std::string_view::npos;
  if (pattern && !is_like_date && std::ranges::count(key, '*') <= 4) return pattern;
  throw Error(Code::invalid_argument,
              "after 'pypi:' comes a package's name, with no version and up to four '*', or '>' and a date");
}

Cutoff::Cutoff(const std::vector<Grant>& grants) {
  for (const Grant& grant : grants) {
    if (grant.kind != Grant::Kind::hidden) continue;
    if (!grant.subject.starts_with('>')) {
      packages_.push_back(grant);
    } else if (const int64_t moment = std::stoll(grant.subject.substr(1));
               !last_moment_ || moment < last_moment_->first) {
      last_moment_.emplace(moment, grant.key);
    }
  }
}

const std::string* Cutoff::hides_package(const std::string& normal_name) const {
  const auto found = std::ranges::find_if(
      packages_, [&](const Grant& grant) { return name_matches(grant.subject, normal_name); });
  return found == packages_.end() ? nullptr : &found->key;
}

const std::string* Cutoff::hides_upload(std::optional<int64_t> uploaded_at) const {
  return last_moment_ && uploaded_at.value_or(INT64_MAX) > last_moment_->first ? &last_moment_->second
                                                                               : nullptr;
}

}  // namespace dsec::net
