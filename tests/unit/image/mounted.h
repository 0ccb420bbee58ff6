#pragma once

#include "image/store.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/tars.h"

namespace dsec::test {

// A stack as the kernel shows it. Loop devices work on every kernel that dsec supports.
class Mounted {
 public:
  explicit Mounted(const image::Stack& stack);

  std::string path() const { return scratch_ / "merged"; }
  std::string volume_path(size_t index) const { return scratch_ / std::to_string(index); }
  std::string read(const std::string& name) const { return scratch_.read("merged/" + name); }
  void sh(const std::string& script) const { scratch_.sh("cd merged; " + script); }
  Items items() const { return walked(path(), {.xattrs = true}); }

 private:
  Scratch scratch_;
};

// It gets its layer a mount of its own.
inline Item large_file(const std::string& path) { return file(path, std::string(size_t{8} << 20, 'x')); }

class StoreTest : public testing::Test {
 protected:
  // By way of a tar, as a user's files come.
  image::Image import(const std::string& name, const Items& items, const std::string& at = "/") {
    const std::string tar = tar_of(items);
    return store_->import(name, at, [&](tree::Sink& sink) { read_tar(tar, sink); });
  }

  image::Layer convert(const Items& items);
  image::Image assemble(const std::string& name, const std::vector<Items>& layers,
                        const image::Defaults& defaults = {});

  // Imports each layer, and stacks them lowest first.
  std::shared_ptr<const image::Stack> stack_of(const std::vector<Items>& layers);

  void reopen() {
    store_.reset();
    store_.emplace(scratch_ / "store");
  }
  std::vector<std::string> files() const {
    return names_in(open_at(AT_FDCWD, scratch_ / "store/files", O_PATH).get());
  }

  Scratch scratch_;
  std::optional<image::Store> store_{scratch_ / "store"};
};

// Skips where layers can't be mounted.
class KernelTest : public StoreTest {
 protected:
  void SetUp() override;
  void fsck(const image::Volume& volume) const;
};

}  // namespace dsec::test
