#include "backend/container/protection.h"

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "image/snapshots.h"
#include "image/view.h"
#include "spawner/protocol.h"
#include "tree/path.h"

namespace dsec::backend {
namespace {

void require_protectable(const std::string& asked, const std::string& target, image::View& images) {
  const std::string_view top = std::string_view(target).substr(0, target.find('/'));
  const std::string field = "protected_paths: " + quote(asked);
  if (top.empty() || top == "dev" || top == "proc" || top == "sys")
    throw Error(Code::invalid_argument, field + " is the root, or lies in /dev, /proc or /sys");
  if (images.at(target).node() == nullptr)
    throw Error(Code::invalid_argument, field + " is in none of the sandbox's images");
}

void send_mask(const std::set<std::string>& hidden, image::View& images, tree::Sink& sink) {
  std::set<std::string> directories;
  for (const std::string& path : hidden) {
    if (std::ranges::any_of(hidden,
                            [&](const auto& other) { return other != path && tree::is_within(path, other); }))
      continue;
    for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
      const std::string directory = path.substr(0, end);
      if (directories.insert(directory).second)
        sink.begin(image::entry_of(directory, *images.at(directory).node()));
    }
    sink.begin({.path = path, .role = tree::Role::whiteout});
  }
}

}  // namespace

Protection plan_protection(image::Store& store, const image::Stack& stack, const Limits& limits) {
  Protection protection;
  if (limits.protected_paths.empty()) return protection;
  image::View images = store.view(stack.volumes);
  std::set<std::string> targets;
  std::set<std::string> passed;
  for (const std::string& path : limits.protected_paths)
    require_protectable(path, *targets.insert(images.resolve(path, passed)).first, images);
  if (limits.hides_protected_paths) {
    protection.mask = store.snapshots().take([&](tree::Sink& sink) { send_mask(targets, images, sink); });
    return protection;
  }
  size_t bytes = 0;
  for (const std::string& path : passed) {
    const image::Overlaid place = images.at(path);
    if (targets.contains(path) || place.is_symlink()) {
      protection.read_only.push_back(path);
    } else if (place.is_directory()) {
      protection.pinned.push_back(path);
    }
    bytes += path.size() + sizeof(uint64_t);
  }
  if (bytes > spawner::kMaxRequestBytes / 2)
    throw Error(Code::limit_exceeded, "protected_paths and the directories above them take over 32 KiB");
  return protection;
}

}  // namespace dsec::backend
