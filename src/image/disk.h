#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "image/store.h"

// A full VM's disk is an image too, so it is stored, shared, fetched and collected as any other. Its files
// lie in kDiskDirectory, each in a layer of its own, and so at the start of a blob that QEMU can open as it
// is. Outside that directory the image may have an outline of the disk's own files. See docs/full-vms.md.
namespace dsec::image {

inline constexpr std::string_view kDiskDirectory = ".dsec-vm";
inline constexpr size_t kMostDiskFiles = 64;

// The names are those of the API.
struct Hardware {
  std::string firmware = "bios";
  std::string disk_bus = "virtio";
  std::string network_card = "virtio";
  std::string display = "virtio";
  int64_t screen_width = 1280;
  int64_t screen_height = 800;
  bool agent = true;
  int64_t memory_mb = 4096;
  int64_t cores = 1;
  std::string processor;  // What a snapshot needs of its host.
};

std::string encode(const Hardware& hardware);
Hardware decode_hardware(std::string_view text);

struct DiskManifest {
  uint64_t bytes = 0;
  uint64_t disks = 1;   // qcow2 files, each over the last.
  uint64_t states = 0;  // Likewise. With any, it is a snapshot.
  bool has_outline = false;
  std::optional<Hardware> hardware;  // Of the VM that it was packed from.
};

struct DiskFile {
  BlobPlace place;
  uint64_t bytes = 0;  // The blob may be longer.
};

struct Disk {
  DiskManifest manifest;
  std::vector<DiskFile> files;  // The disks, and then the states.
};

enum class Use { files, disk, snapshot };
Use use_of(const Image& image);  // By its label, with no look inside.
std::string_view name_of(Use use);

// A disk can only be a full VM's first image, and that must be one.
void require_fitting_images(const Stack& stack, bool is_full_vm);

// Of the stack's first image. Throws Code::invalid_image if that is not as it should be.
Disk read_disk(Store& store, const Stack& stack);
std::vector<Layer> layers_of_disk(Store& store, const Stack& stack, bool with_states);

Layer keep_disk_file(Store& store, uint64_t index, int file);
Layer keep_state_file(Store& store, uint64_t index, int file);
void send_manifest(const DiskManifest& manifest, tree::Sink& sink);
Heritage heritage_of_disk(const DiskManifest& manifest, Defaults defaults = {});

}  // namespace dsec::image
