// A tar, on its way to becoming a layer.

#include <cstdio>

#include "base/text.h"
#include "layers.h"

namespace dsec::fuzz {
namespace {

// Or hardly a change to a header would get past libarchive.
std::string with_checksums(std::string tar) {
  constexpr size_t kBlock = 512;
  constexpr size_t kChecksumAt = 148;
  constexpr size_t kMagicAt = 257;
  for (size_t at = 0; at + kBlock <= tar.size(); at += kBlock) {
    if (tar.compare(at + kMagicAt, 5, "ustar") != 0) continue;
    tar.replace(at + kChecksumAt, 8, 8, ' ');
    unsigned sum = 0;
    for (const unsigned char byte : std::string_view(tar).substr(at, kBlock)) sum += byte;
    std::snprintf(&tar[at + kChecksumAt], 7, "%06o", sum & 0777777);
  }
  return tar;
}

// Of the last member, which none can replace. One that is reached through a link lands elsewhere.
void require_kept(const Member& member, image::FileTree& tree) {
  if (member.kind != tree::Kind::file || member.path.find(".wh.") != std::string::npos) return;
  image::Node* node = &tree.root();
  for (const std::string_view name : split(member.path, '/')) {
    if (node->is_symlink()) return;
    node = tree.child(*node, name);
    REQUIRE(node != nullptr);
  }
  REQUIRE(S_ISREG(node->mode) && node->size == member.size && node->uid == member.uid);
}

}  // namespace

bool examine(std::string_view input) {
  std::vector<Member> members;
  const auto metadata = unless_refused({Code::invalid_archive, Code::limit_exceeded}, [&] {
    members = members_in(with_checksums(std::string(input)));
    return metadata_of(members);
  });
  if (!metadata) return false;
  image::FileTree tree = tree_in(*metadata);
  REQUIRE(image::write_erofs(tree).bytes == *metadata);
  if (!members.empty()) require_kept(members.back(), tree);
  require_stackable(*metadata);
  return true;
}

std::vector<std::string> seeds() {
  std::vector<std::string> all{tar_of(sample_tree())};
  for (const Member& member : sample_tree()) {
    if (member.kind != tree::Kind::hardlink) all.push_back(tar_of({member}));
  }
  // The writer makes no such record, so one of the same length is overwritten.
  const std::string acl = "SCHILY.acl.access=u::rw-,u:5:r--,g::r--,m::r--,o::---";
  const std::string path = "path=" + std::string(110, 'p');
  std::string tar = tar_of({{{.path = path.substr(5)}}});
  all.push_back(tar.replace(tar.find(path), path.size(), acl + std::string(path.size() - acl.size(), ',')));
  return all;
}

}  // namespace dsec::fuzz
