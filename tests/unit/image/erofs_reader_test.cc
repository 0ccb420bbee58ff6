#include "image/erofs_reader.h"

#include <sys/mman.h>

#include "image/erofs_writer.h"
#include "support/errors.h"

namespace dsec::image {
namespace {

// The root holds one node, which `spoil` fills in.
void expect_damaged(const std::string& name, uint16_t mode,
                    const std::function<void(FileTree&, Node&)>& spoil) {
  FileTree tree;
  Node& node = tree.add(mode);
  tree.children(tree.root()) = {{name, &node}, {"z", &node}};
  spoil(tree, node);
  Fd file(::memfd_create("metadata", MFD_CLOEXEC));
  write_all(file.get(), write_erofs(tree).bytes);
  FileTree damaged = read_erofs(std::move(file));
  for (const char* const time : {"first", "second"}) {
    EXPECT_TRUE(test::fails_with(Code::unreadable_data, "damaged", [&] { damaged.children(damaged.root()); }))
        << time;
  }
}

TEST(ErofsReader, RefusesANameThatIsAPath) {
  expect_damaged("a/b", S_IFREG, [](FileTree& /*tree*/, Node& /*node*/) {});
}

TEST(ErofsReader, RefusesALinkToNothing) {
  expect_damaged("a", S_IFLNK, [](FileTree& tree, Node& node) { node.target = tree.keep(std::string()); });
}

TEST(ErofsReader, RefusesDataInABlobThatTheLayerLacks) {
  expect_damaged("a", S_IFREG, [](FileTree& tree, Node& node) {
    node.size = 1;
    tree.chunks.push_back({.device = 1, .block = 0});
  });
}

}  // namespace
}  // namespace dsec::image
