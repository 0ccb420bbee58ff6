#include "backend/vm/full_vm.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "backend/container/layer_mounts.h"
#include "backend/vm/capture.h"
#include "backend/vm/guest_call.h"
#include "backend/vm/outline.h"
#include "base/files.h"
#include "image/snapshots.h"
#include "image/view.h"
#include "tree/while_wanted.h"
#include "vm/disks.h"
#include "wire/tree_frames.h"

namespace dsec::backend {
namespace {

constexpr off_t kMostScreenshotBytes = 64 * kMiB;

class FullVm final : public VmInstance, private Computer {
 public:
  FullVm(const VmHost& host, SandboxParts parts, std::optional<Origin> origin, std::string_view started_by)
      : VmInstance(host, std::move(parts), std::move(origin)),
        hardware_(image::decode_hardware(read_file_at(AT_FDCWD, home + "/" + kHardwareFile))),
        started_by_(started_by) {}

  const Computer* computer() const override { return this; }
  const image::Hardware& hardware() const override { return hardware_; }
  std::string_view started_by() const override { return started_by_; }
  bool has_outline() const override { return manifest().has_outline; }

  std::optional<Error> last_words() const override {
    std::optional<Error> ending = VmInstance::last_words();
    if (!ending || ending->code() != Code::boot_failed) return ending;
    const std::string path = fmt::format("{}/{}/{}", home, kMachineDirectory, vm::kLastScreen);
    const Fd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    return file ? ending->with_screenshot(read_screenshot(file.get())) : ending;
  }

  Usage usage() const override {
    Usage usage = VmInstance::usage();
    const Fd machine = open_at(AT_FDCWD, home + "/" + kMachineDirectory, O_PATH | O_DIRECTORY);
    usage.disk_bytes = vm::Disk(machine.get(), vm::kDisks[0]).taken_bytes();
    return usage;
  }

  Fd original_root() const override {
    return known_origin() != nullptr && has_outline() ? VmInstance::original_root() : Fd();
  }

  void send_changes(tree::Sink& sink) const override { survey(sink, origin().given_images(), false); }

  void lay_images() const override {
    const Origin from = origin();
    bool has_sandboxes_work = false;
    for (const image::Volume& volume : volumes_of(from, *from.stack, nullptr)) {
      const bool is_of_changes = from.snapshot && volume.key == from.snapshot->volume.key;
      if (!is_of_changes && (volume.image == 0 || volume.image == from.given_images())) continue;
      image::View view = host().images.view({volume});
      has_sandboxes_work = has_sandboxes_work || (is_of_changes && !view.root().names().empty());
      lay(view, {!has_outline(), has_sandboxes_work});
    }
  }

  Packing begin_packing(bool with_memory, const std::function<bool()>& is_wanted) const override {
    image::DiskManifest packed = manifest();
    if (packed.disks == image::kMostDiskFiles) {
      throw Error(Code::limit_exceeded,
                  fmt::format("a disk can be packed {} times in a line", packed.disks - 1));
    }
    const bool keeps_states =
        with_memory && !limits.computer.value().cold_boot && packed.states < vm::kMostBaseStates;
    packed.states = with_memory ? 1 + (keeps_states ? packed.states : 0) : 0;
    packed.has_outline = hardware_.agent;
    packed.hardware = hardware_;
    ++packed.disks;

    image::Store& store = host().images;
    const std::shared_ptr<image::Staged> outline = store.stage("/", [&](tree::Sink& sink) {
      tree::WhileWanted guarded(sink, is_wanted);
      Outliner outliner(guarded);
      if (packed.has_outline) survey(outliner, 1, true);
      image::send_manifest(packed, sink);
    });
    return [&store, packed, keeps_states, outline, stack = origin().stack,
            files = take_capture(wire::Type::capture_for_image)](const image::Defaults& defaults) {
      std::vector<image::Layer> layers = image::layers_of_disk(store, *stack, keeps_states);
      layers.push_back(image::keep_disk_file(store, packed.disks - 1,
                                             files->open(vm::kDisks[0] + std::string(".1")).get()));
      if (packed.states > 0)
        layers.push_back(image::keep_state_file(store, packed.states - 1, files->open(vm::kOwnState).get()));
      layers.push_back(store.keep(*outline));
      return std::pair(layers, image::heritage_of_disk(packed, defaults));
    };
  }

 private:
  void describe(Capture& capture) const override { capture.hardware = hardware_; }
  image::DiskManifest manifest() const { return host().disks.read(*origin().stack)->manifest; }

  // Against so many of its images.
  void survey(tree::Sink& sink, size_t images, bool is_outline) const {
    std::vector<image::Volume> volumes = origin().stack->volumes;
    std::erase_if(volumes, [&](const image::Volume& volume) { return volume.image >= images; });
    image::View view = host().images.view(std::move(volumes));
    read_changes(GuestCall(connect(), wire::Type::read_disk, wire::encode(trunk::Survey{is_outline})), sink,
                 manifest().bytes, [&](const std::string& directory) { return known_in(view, directory); });
  }

  void lay(image::View& layer, const trunk::Unpack& unpack) const {
    const GuestCall call(connect(), wire::Type::write_layer, wire::encode(unpack));
    const auto sender = wire::make_tree_sender(std::bind_front(&GuestCall::send_encoded, &call));
    layer.send_layer(0, *sender);
    sender->finish();
    try {
      call.receive();
    } catch (const Error& error) {
      if (error.code() == Code::sandbox_lost) require_keeper();
      if (unpack.has_sandboxes_work)
        throw Error(Code::sandbox_interfered, error.what(), error.os_error())
            .within("the kept changes have broken the grader");
      if (error.os_error() == 0) throw;
      throw Error(Code::invalid_image, error.what(), error.os_error())
          .within("the disk can't take the images above it");
    }
  }

  image::Hardware hardware_;
  std::string_view started_by_;
};

}  // namespace

std::string read_screenshot(int file) {
  std::string png(std::clamp<off_t>(::lseek(file, 0, SEEK_END), 0, kMostScreenshotBytes), '\0');
  png.resize(read_full_at(file, png, 0));
  return png;
}

std::unique_ptr<Instance> make_full_vm(const VmHost& host, SandboxParts parts, std::optional<Origin> origin,
                                       std::string_view started_by) {
  return std::make_unique<FullVm>(host, std::move(parts), std::move(origin), started_by);
}

}  // namespace dsec::backend
