#include "cache/launch.h"

#include "base/error.h"
#include "base/text.h"

namespace dsec::cache {
namespace {

constexpr const char* kLaunchVersion = "1";

}  // namespace

std::vector<std::string> Launch::to_arguments() const {
  return {kLaunchVersion, data_dir,       layer_mounts, std::to_string(generation),
          store.url,      store.endpoint, store.region, std::to_string(store.patience),
          store.witness};
}

Launch Launch::from_arguments(const std::vector<std::string>& words) {
  if (words.size() != Launch().to_arguments().size() || words[0] != kLaunchVersion) {
    throw Error(Code::internal, "dsec-cache is started by a node of its own version; use `dsec serve`");
  }
  return {words[1],
          words[2],
          parse_number<uint64_t>(words[3]).value(),
          {words[4], words[5], words[6], parse_number<double>(words[7]).value(), words[8]}};
}

std::string file_name_of(const store::Pack& pack) {
  return pack.id + "." + std::to_string(pack.bytes) + "." + std::to_string(pack.stored_bytes);
}

std::optional<store::Pack> pack_named(std::string_view name) {
  const auto parts = split(name, '.');
  if (parts.size() != 3 || parts[0].size() != kPackIdBytes) return std::nullopt;
  const auto bytes = parse_number<uint64_t>(parts[1]);
  const auto stored_bytes = parse_number<uint64_t>(parts[2]);
  if (!bytes || !stored_bytes) return std::nullopt;
  return store::Pack{std::string(parts[0]), *bytes, *stored_bytes};
}

}  // namespace dsec::cache
