#include "mounted.h"

#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "digest/sha256.h"

namespace dsec::test {
namespace {

// The device detaches itself once it is neither held nor mounted.
std::string attach(const std::string& path, std::vector<Fd>& held) {
  const Fd control = open_at(AT_FDCWD, "/dev/loop-control", O_RDWR);
  const Fd file = open_at(AT_FDCWD, path, O_RDONLY);
  loop_config config{.fd = static_cast<uint32_t>(file.get())};
  config.info.lo_flags = LO_FLAGS_READ_ONLY | LO_FLAGS_AUTOCLEAR;
  for (;;) {
    std::string device =
        "/dev/loop" + std::to_string(check(::ioctl(control.get(), LOOP_CTL_GET_FREE), "find a loop device"));
    held.push_back(open_at(AT_FDCWD, device, O_RDONLY));
    if (::ioctl(held.back().get(), LOOP_CONFIGURE, &config) == 0) return device;
    if (errno != EBUSY) throw system_error("attach " + device);
  }
}

}  // namespace

Mounted::Mounted(const image::Stack& stack) {
  scratch_.mount_tmpfs("");
  std::string lower;
  for (size_t index = 0; index < stack.volumes.size(); ++index) {
    std::vector<Fd> held;
    std::string options;
    for (const auto& blob : stack.volumes[index].blobs)
      options += "device=" + attach(std::get<std::string>(blob), held) + ",";
    const std::string target = volume_path(index);
    ::mkdir(target.c_str(), 0755);
    check(::mount(attach(stack.volumes[index].metadata_path, held).c_str(), target.c_str(), "erofs",
                  MS_RDONLY, options.c_str()),
          "mount a layer");
    lower = target + (lower.empty() ? "" : ":") + lower;
  }
  for (const char* const name : {"upper", "work", "merged"}) ::mkdir((scratch_ / name).c_str(), 0755);
  const std::string options = "redirect_dir=on,lowerdir=" + lower + ",upperdir=" + scratch_ / "upper" +
                              ",workdir=" + scratch_ / "work";
  check(::mount("overlay", path().c_str(), "overlay", 0, options.c_str()), "mount an overlay");
}

image::Layer StoreTest::convert(const Items& items) {
  const std::string tar = tar_of(items);
  return store_->convert("sha256:" + sha256_hex(tar), [&](tree::Sink& sink) { read_tar(tar, sink); });
}

image::Image StoreTest::assemble(const std::string& name, const std::vector<Items>& layers,
                                 const image::Defaults& defaults) {
  std::vector<image::Layer> converted;
  converted.reserve(layers.size());
  for (const Items& layer : layers) converted.push_back(convert(layer));
  return store_->assemble(name, converted, {defaults});
}

std::shared_ptr<const image::Stack> StoreTest::stack_of(const std::vector<Items>& layers) {
  std::vector<std::string> names;
  names.reserve(layers.size());
  for (const Items& layer : layers)
    names.push_back(import("layer" + std::to_string(names.size()), layer).name);
  return store_->stack(names);
}

void KernelTest::SetUp() {
  if (!can_mount()) GTEST_SKIP() << "mounting needs root";
  if (::access("/dev/loop-control", W_OK) < 0) GTEST_SKIP() << "there are no loop devices";
  // Trying loads the module, if there is one.
  if (::mount("/dev/null", scratch_.path().c_str(), "erofs", MS_RDONLY, "") < 0 && errno == ENODEV) {
    GTEST_SKIP() << "the kernel has no EROFS";
  }
  if (!has_program("fsck.erofs")) GTEST_SKIP() << "fsck.erofs is not installed";
}

// Some faults are only printed, and leave the exit code at 0.
void KernelTest::fsck(const image::Volume& volume) const {
  std::string command = "fsck.erofs --extract";
  for (const auto& blob : volume.blobs) command += " --device=" + std::get<std::string>(blob);
  scratch_.sh(command + " " + volume.metadata_path + " > fsck.log 2>&1 || echo failed >> fsck.log");
  EXPECT_EQ(scratch_.read("fsck.log"), "");
}

}  // namespace dsec::test
