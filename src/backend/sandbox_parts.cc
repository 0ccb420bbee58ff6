#include "backend/sandbox_parts.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/sockets.h"
#include "cache/reliance.h"
#include "image/snapshots.h"

namespace dsec::backend {

constexpr const char* kBriefFreezeFile = "/brief-freeze";

void SandboxParts::note(const char* file, std::string_view text) const {
  write_all(open_at(AT_FDCWD, home + "/" + file, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(), text);
}

Fd SandboxParts::make_home() const {
  Fd directory = ensure_directory_at(AT_FDCWD, home, 0700);
  if (reliance) note(kRelianceFile, reliance->to_text());
  if (snapshot) note(kSnapshotFile, snapshot->id);
  return directory;
}

Fd HostedInstance::connect() const {
  Fd socket = try_connect_unix(home + "/" + kAgentSocket);
  if (socket) return socket;
  if (errno == EAGAIN) throw Error(Code::overloaded, "too many calls are waiting for this sandbox");
  if (errno != ECONNREFUSED && errno != ENOENT) throw system_error("reach the sandbox's agent");
  throw last_words().value_or(Error(Code::sandbox_lost, "the sandbox's agent has gone"));
}

Fd HostedInstance::open_agents_descriptor(int number) const {
  return open_descriptor_of(pidfd.get(), number);
}

void HostedInstance::set_mark(const char* name, bool is_set) const {
  const std::string mark = home + name;
  if (is_set) open_at(AT_FDCWD, mark, O_WRONLY | O_CREAT, 0600);
  if (!is_set) ::unlink(mark.c_str());
}

void HostedInstance::mark_freeze_as_brief(bool is_brief) const { set_mark(kBriefFreezeFile, is_brief); }
bool HostedInstance::is_freeze_brief() const { return exists_at(AT_FDCWD, home + kBriefFreezeFile); }

Origin HostedInstance::origin() const {
  try {
    return known_origin() != nullptr ? *known_origin() : find_origin();
  } catch (const Error& error) {
    throw error.within("an image of the sandbox was out of reach when the node restarted");
  }
}

std::vector<std::string> HostedInstance::image_digests() const {
  std::vector<std::string> digests;
  if (known_origin() == nullptr) return digests;
  for (const image::Image& image : known_origin()->stack->images) digests.push_back(image.digest);
  digests.pop_back();  // The system's.
  return digests;
}

image::Defaults HostedInstance::base_defaults() const {
  return known_origin() != nullptr ? known_origin()->stack->images.front().defaults : image::Defaults();
}

}  // namespace dsec::backend
