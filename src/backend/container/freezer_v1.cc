#include "backend/container/freezer_v1.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"

namespace dsec::backend {
namespace {

// What is moved in can't fork any more, so only processes that live for moments can keep ahead.
constexpr int kMostRounds = 100;

}  // namespace

FreezerV1::~FreezerV1() {
  try {
    ::rmdir(find_freezer_root(place_).c_str());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next start uses it.
  }
}

std::string FreezerV1::find_group(const std::string& id) const {
  const std::string root = find_freezer_root(place_);
  return !root.empty() && exists_at(AT_FDCWD, root + "/" + id) ? root + "/" + id : "";
}

void FreezerV1::freeze(const std::string& id,
                       const std::function<std::vector<pid_t>()>& list_processes) const {
  std::unique_lock lock(making_root_);
  const Fd group = ensure_directory_at(AT_FDCWD, make_freezer_root(place_) + "/" + id, 0755);
  lock.unlock();
  write_control_at(group.get(), "freezer.state", "FROZEN");
  const std::vector<pid_t> inside = cgroup_members(group.get(), ".");
  std::set<pid_t> moved(inside.begin(), inside.end());
  for (int round = 0; round < kMostRounds; ++round) {
    const size_t before = moved.size();
    for (const pid_t pid : list_processes()) {
      try {
        if (moved.insert(pid).second) write_control_at(group.get(), "cgroup.procs", std::to_string(pid));
      } catch (const Error& error) {
        if (error.os_error() != ESRCH) throw;
      }
    }
    if (moved.size() == before) return;
  }
  throw Error(Code::sandbox_interfered, "its processes fork faster than they can be frozen");
}

void FreezerV1::thaw(const std::string& id) const {
  if (const std::string group = find_group(id); !group.empty()) {
    write_control_at(AT_FDCWD, group + "/freezer.state", "THAWED");
  }
}

bool FreezerV1::is_frozen(const std::string& id) const {
  const std::string group = find_group(id);
  return !group.empty() && read_number_at(AT_FDCWD, group + "/freezer.self_freezing") != 0;
}

bool FreezerV1::is_still(const std::string& id) const {
  return read_file_at(AT_FDCWD, find_group(id) + "/freezer.state").starts_with("FROZEN");
}

void FreezerV1::remove(const std::string& id) const {
  if (const std::string group = find_group(id); !group.empty()) remove_group(AT_FDCWD, group);
}

}  // namespace dsec::backend
