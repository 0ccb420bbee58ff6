#include "oci/platform.h"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::oci {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

constexpr auto kGoNames = std::to_array<Pair>(
    {{"x86_64", "amd64"}, {"x86-64", "amd64"}, {"aarch64", "arm64"}, {"i386", "386"}, {"armhf", "arm"}});
constexpr auto kUsualVariants = std::to_array<Pair>({{"amd64", "v1"}, {"arm64", "v8"}, {"arm", "v7"}});

std::string lowered(std::string_view text) { return boost::algorithm::to_lower_copy(std::string(text)); }

std::string_view usual_variant(std::string_view architecture) {
  const auto found = std::ranges::find(kUsualVariants, architecture, &Pair::first);
  return found == kUsualVariants.end() ? "" : found->second;
}

// A processor runs the code of earlier levels too.
std::optional<double> level_of(const Platform& platform) {
  const std::string_view variant =
      platform.variant.empty() ? usual_variant(platform.architecture) : std::string_view(platform.variant);
  return variant.starts_with('v') ? parse_number<double>(variant.substr(1)) : std::nullopt;
}

}  // namespace

std::string Platform::text() const {
  return os + "/" + architecture + (variant.empty() ? "" : "/" + variant);
}

Platform platform_of(std::string_view os, std::string_view architecture, std::string_view variant) {
  Platform platform{lowered(os), lowered(architecture), lowered(variant)};
  const auto renamed = std::ranges::find(kGoNames, platform.architecture, &Pair::first);
  if (renamed != kGoNames.end()) platform.architecture = renamed->second;
  if (parse_number<double>(platform.variant)) platform.variant.insert(0, "v");
  if (platform.variant == usual_variant(platform.architecture)) platform.variant.clear();
  return platform;
}

Platform parse_platform(std::string_view text) {
  if (text.empty()) {
    utsname host{};
    ::uname(&host);
    return platform_of("linux", host.machine, "");
  }
  constexpr size_t kLongestPlatform = 64;
  const std::string lower = lowered(text.substr(0, kLongestPlatform + 1));
  std::vector<std::string_view> parts = split(lower, '/');
  if (parts.size() == 1) parts.insert(parts.begin(), "linux");
  if (parts.size() > 3 || parts[0] != "linux" || parts[1] == "linux" || std::ranges::count(parts, "") > 0 ||
      lower.size() > kLongestPlatform ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789/._-") != lower.npos) {
    throw Error(Code::invalid_argument, "a platform is like linux/amd64 or linux/arm/v7, not " + quote(text));
  }
  return platform_of(parts[0], parts[1], parts.size() > 2 ? parts[2] : "");
}

std::optional<double> fitness(const Platform& offered, const Platform& wanted) {
  if (offered.os != wanted.os || offered.architecture != wanted.architecture) return std::nullopt;
  if (offered.variant == wanted.variant) return 0;
  const auto needed = level_of(offered);
  const auto given = level_of(wanted);
  if (needed && given && *needed <= *given) return *needed - *given;
  return std::nullopt;
}

}  // namespace dsec::oci
