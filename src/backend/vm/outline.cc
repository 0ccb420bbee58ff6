#include "backend/vm/outline.h"

#include "image/disk.h"
#include "tree/holes.h"
#include "tree/path.h"

namespace dsec::backend {
namespace {

bool is_of_disk_itself(const std::string& path) { return tree::is_within(path, image::kDiskDirectory); }

}  // namespace

std::vector<trunk::Known> known_in(image::View& images, const std::string& directory) {
  std::vector<trunk::Known> all;
  const image::Overlaid place = images.at(directory);
  if (!place.is_directory()) return all;
  for (const std::string& name : place.names()) {
    const image::Node* const node = place.child(name).node();
    if (node == nullptr || is_of_disk_itself(tree::join(directory, name))) continue;
    all.push_back({name, node->is_directory(), node->mtime_seconds, node->mtime_nanoseconds,
                   S_ISREG(node->mode) ? node->size : 0});
  }
  return all;
}

bool Outliner::wants(const tree::Entry& entry) {
  return !is_of_disk_itself(entry.path) && entry.size <= trunk::kLargestInOutline && Relay::wants(entry);
}

size_t Outliner::most_names_in(const std::string& directory) {
  return is_of_disk_itself(directory) ? 0 : Relay::most_names_in(directory);
}

void Outliner::begin(const tree::Entry& found) {
  keeps_contents_ = trunk::has_contents_in_outline(found.path);
  if (is_of_disk_itself(found.path)) return;
  tree::Entry entry = found;
  if (entry.role == tree::Role::opaque) entry.role = tree::Role::plain;
  Relay::begin(entry);
  if (!keeps_contents_) tree::write_zeros(next(), entry.size);
}

void Outliner::write(std::string_view data) {
  if (keeps_contents_) Relay::write(data);
}

}  // namespace dsec::backend
