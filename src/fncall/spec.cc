#include "fncall/spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backend/lane.h"
#include "base/text.h"
#include "node/spec.h"
#include "tree/path.h"

namespace dsec::fncall {
namespace {

constexpr size_t kMostFetched = 256;
constexpr size_t kMostEnvBytes = 32 * kKiB;
constexpr size_t kMostPathDepth = 64;

void validate_case(const Case& run) {
  node::validate_seconds("timeout", run.timeout);
  node::SandboxSpec limits{.container_image = "any",
                           .cpu_cores_limit = run.cpu_cores_limit,
                           .pids_limit = run.pids_limit,
                           .disk_limit_mb = run.disk_limit_mb};
  limits.memory_limit_mb = run.memory_limit_mb.value_or(limits.memory_limit_mb);
  node::validate(limits);
  if (static_cast<uint64_t>(run.max_output.value_or(0)) <= backend::kMostOutputBytes) return;
  throw Error(Code::invalid_argument,
              fmt::format("max_output must be from 0 to {}", backend::kMostOutputBytes));
}

void validate_files(const std::map<std::string, std::string>& files) {
  node::require_at_most("files", files.size(), backend::kMostWorkFiles / 2, "entries");
  std::set<std::string, std::less<>> paths;
  for (const auto& [path, bytes] : files) {
    if (!paths.insert(work_path("files", path)).second)
      throw Error(Code::invalid_argument, "files has " + quote(path) + " twice");
  }
  for (const std::string& path : paths) {
    for (std::string_view above = tree::parent_of(path); !above.empty(); above = tree::parent_of(above)) {
      if (paths.contains(above))
        throw Error(Code::invalid_argument, "files has " + quote(above) + " as a file and as a directory");
    }
  }
}

}  // namespace

std::string work_path(std::string_view field, const std::string& path) {
  const auto refusal = [&](std::string_view why) {
    return Error(Code::invalid_argument, fmt::format("the path {} in {} {}", quote(path), field, why));
  };
  if (path.size() > tree::kLongestSpelling) throw refusal("holds over 4095 bytes");
  if (path.starts_with('/') || std::ranges::count(split(path, '/'), "..") > 0)
    throw refusal("leaves the work directory; give a relative one with no '..'");
  std::string normal;
  try {
    normal = tree::normal_path(path);
  } catch (const Error&) {
    throw refusal("holds a NUL, a name of over 255 bytes, or over 4095 bytes in all");
  }
  if (normal.empty() || path.ends_with('/')) throw refusal("names no file");
  if (split(normal, '/').size() > kMostPathDepth) throw refusal("is over 64 names deep");
  return normal;
}

void validate(const CallSpec& spec) {
  node::validate(node::SandboxSpec{.container_image = "any", .env = spec.env, .job = spec.job});
  size_t env_bytes = 0;
  for (const auto& [name, value] : spec.env) env_bytes += name.size() + value.size() + 2;
  node::require_at_most("env", env_bytes, kMostEnvBytes, "bytes");
  node::validate_seconds("compile_timeout", spec.compile_timeout);
  node::validate_seconds("queue_timeout", spec.queue_timeout);
  validate_files(spec.files);
  node::require_at_most("fetch_files", spec.fetch_files.size(), kMostFetched, "paths");
  for (const std::string& path : spec.fetch_files)
    work_path("fetch_files", spec.may_fetch_absolute && path.starts_with('/') ? "." + path : path);
  for (size_t index = 0; index < spec.cases.size(); ++index) {
    try {
      validate_case(spec.cases[index]);
    } catch (const Error& error) {
      throw spec.cases.size() == 1 ? error : error.within(fmt::format("cases[{}]", index));
    }
  }
}

}  // namespace dsec::fncall
