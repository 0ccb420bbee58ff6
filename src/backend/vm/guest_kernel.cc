#include "backend/vm/guest_kernel.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/spawn_helper.h"
#include "base/text.h"
#include "tar/decompress.h"
#include "tree/path.h"
#include "tree/walk.h"
#include "trunk/kernel_modules.h"
#include "vm/plan.h"

namespace dsec::backend {
namespace {

constexpr std::pair kLeastQemu(7, 2);

// From "QEMU emulator version 7.2.22 (...)". Zeros if it says anything else.
std::pair<int, int> version_of(const std::string& qemu) {
  const Fd output = vm::make_memory_file("version");
  const pid_t pid = spawn_helper({"/bin/sh", "-c", R"(exec "$0" --version >&3)", qemu}, {}, {output.get()});
  TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0));
  const std::string text = read_file_at(AT_FDCWD, path_of_fd(output.get()));
  constexpr std::string_view kLead = "QEMU emulator version ";
  const auto parts = split(std::string_view(text).substr(std::min(kLead.size(), text.size())), '.');
  if (!text.starts_with(kLead) || parts.size() < 2) return {};
  return {parse_number<int>(parts[0]).value_or(0), parse_number<int>(parts[1]).value_or(0)};
}

Fd make_boot_file(int directory, const char* name) {
  Fd file = open_at(directory, name, O_WRONLY | O_CREAT | O_TRUNC, 0444);
  check(::fchmod(file.get(), 0444), "open a file to all users");
  return file;
}

// QEMU starts an unpacked kernel directly, by PVH. The offsets are those of Linux's x86 boot protocol.
void unpack_kernel(const std::string& path, int into) {
  const std::string image = read_file_at(AT_FDCWD, path);
  const auto number_at = [&](size_t offset) {
    uint32_t number = 0;
    image.copy(reinterpret_cast<char*>(&number), sizeof number, std::min(offset, image.size()));
    return uint64_t{number};
  };
  const uint64_t begin = ((number_at(0x1f1) & 0xff) + 1) * 512 + number_at(0x248);
  const uint64_t length = number_at(0x24c);
  if (number_at(0x202) != 0x53726448 || length < 4 || begin + length > image.size())
    throw Error(Code::missing_feature, quote(path) + " is no bzImage of Linux");
  std::string_view packed = std::string_view(image).substr(begin, length - 4);  // Its size follows.
  const tar::Input source = [&](std::span<char> buffer) {
    const size_t count = packed.copy(buffer.data(), buffer.size());
    packed.remove_prefix(count);
    return count;
  };
  const tar::Input unpacked = tar::decompress(source);
  std::string buffer(kMiB, '\0');
  try {
    while (const size_t count = unpacked(buffer)) write_all(into, std::string_view(buffer).substr(0, count));
  } catch (const Error& error) {
    if (error.code() != Code::invalid_archive) throw;
    throw Error(Code::missing_feature, error.what()).within("unpack " + quote(path));
  }
}

// Sorted, and so with each directory before what it holds. A directory has no source.
std::map<std::string, std::string> list_initramfs(const KernelFiles& files) {
  const std::string inside = tree::join(trunk::kModulesPath, files.release);
  const std::string outside = files.directory + "/modules/" + files.release;
  std::map<std::string, std::string> sources{{"init", sibling_program("dsec-guest")},
                                             {trunk::kAgentPath, sibling_program("dsec-agent")},
                                             {inside + "/modules.dep", outside + "/modules.dep"}};
  const std::string dependencies = read_file_at(AT_FDCWD, outside + "/modules.dep");
  for (const char* module : trunk::kBootModules) {
    for (const std::string& file : trunk::files_of_module(dependencies, module))
      sources[tree::join(inside, file)] = tree::join(outside, file);
  }
  for (const auto& [path, source] : std::map(sources)) {
    for (auto parent = tree::parent_of(path); !parent.empty(); parent = tree::parent_of(parent))
      sources.emplace(parent, "");
  }
  return sources;
}

void write_initramfs(const KernelFiles& files, int into) {
  const std::unique_ptr<archive, int (*)(archive*)> cpio(::archive_write_new(), ::archive_write_free);
  const auto require = [&](bool has_worked) {
    if (!has_worked) throw system_error("write the guests' initramfs", ::archive_errno(cpio.get()));
  };
  require(::archive_write_set_format_cpio_newc(cpio.get()) == ARCHIVE_OK);
  require(::archive_write_open_fd(cpio.get(), into) == ARCHIVE_OK);
  for (const auto& [path, source] : list_initramfs(files)) {
    const std::string contents = source.empty() ? "" : read_file_at(AT_FDCWD, source);
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(::archive_entry_new(),
                                                                         ::archive_entry_free);
    ::archive_entry_set_pathname(entry.get(), path.c_str());
    ::archive_entry_set_mode(entry.get(), (source.empty() ? S_IFDIR : S_IFREG) | 0755);
    ::archive_entry_set_nlink(entry.get(), 1);
    ::archive_entry_set_size(entry.get(), std::ssize(contents));
    require(::archive_write_header(cpio.get(), entry.get()) == ARCHIVE_OK);
    require(::archive_write_data(cpio.get(), contents.data(), contents.size()) == std::ssize(contents));
  }
  require(::archive_write_close(cpio.get()) == ARCHIVE_OK);
}

}  // namespace

KernelFiles::KernelFiles(const VmSettings& settings)
    : directory(settings.kernel.empty() ? sibling_program("guest-kernel") : settings.kernel) {
  const Fd modules(::open((directory + "/modules").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  const std::vector<std::string> releases = modules ? names_in(modules.get()) : std::vector<std::string>();
  if (releases.size() != 1 || !exists_at(modules.get(), releases[0] + "/modules.dep") ||
      !exists_at(AT_FDCWD, directory + "/vmlinuz")) {
    throw Error(
        Code::missing_feature,
        "a microVM needs a guest kernel, and " + quote(directory) +
            " lacks vmlinuz, or the modules of just one release; in a checkout, run scripts/setup --vm");
  }
  release = releases[0];
}

void require_qemu(const VmSettings& settings) {
  std::error_code failure;
  const std::string real = std::filesystem::canonical(settings.qemu, failure);
  if (failure)
    throw Error(Code::missing_feature, "a VM needs " + settings.qemu + ", of the package qemu-system-x86");
  if (!real.starts_with("/usr/"))
    throw Error(Code::missing_feature,
                "QEMU sees nothing of the host but /usr, and " + quote(real) + " is not there");
  if (version_of(real) < kLeastQemu)
    throw Error(Code::missing_feature,
                "a VM needs QEMU 7.2 or later, and " + quote(settings.qemu) + " is not that");
}

bool decide_on_kvm(const VmSettings& settings) {
  if (settings.accel == "tcg") return false;
  const Fd kvm(::open(kKvmDevice, O_RDWR | O_CLOEXEC));
  const bool works = kvm && Fd(::ioctl(kvm.get(), KVM_CREATE_VM, 0));
  if (works || settings.accel == "auto") return works;
  throw Error(Code::missing_feature,
              system_error("[vm] accel is \"kvm\", and " + std::string(kKvmDevice) + " fails").what());
}

GuestKernel::GuestKernel(const KernelFiles& files, image::Store& images, int directory) {
  unpack_kernel(files.directory + "/vmlinuz", make_boot_file(directory, vm::kKernelFile).get());
  write_initramfs(files, make_boot_file(directory, vm::kInitramfsFile).get());
  const auto send_modules = [&](tree::Sink& sink) {
    tree::walk(files.directory + "/modules/" + files.release, sink);
  };
  modules = images.stack({images.import_internal(send_modules).digest});
  const auto send_mount_points = [&](tree::Sink& sink) {
    for (const std::string& path :
         {tree::join(trunk::kModulesPath, files.release), std::string(trunk::kDockerPath)})
      sink.begin({.path = path, .kind = tree::Kind::directory, .mode = 0755});
  };
  mount_points = images.import_internal(send_mount_points).digest;
}

}  // namespace dsec::backend
