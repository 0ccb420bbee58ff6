#include "backend/vm/guest_parcel.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <boost/json.hpp>
#include <filesystem>

#include "backend/container/host_memory.h"
#include "backend/vm/hardware.h"
#include "base/files.h"
#include "base/text.h"
#include "cache/launch.h"
#include "image/contents.h"
#include "image/snapshots.h"

namespace dsec::backend {
namespace {

// The SHA-256 of each file that the given images have in the shared store, by that and by its pack's id.
std::map<std::string, std::string> shared_files_of(const image::Stack& stack) {
  std::map<std::string, std::string> files;
  for (const auto& contents : stack.contents) {
    for (const auto& [sha256, pack] : contents->packs) files[sha256] = files[pack.id] = sha256;
  }
  return files;
}

// Only the keeper knows a guest's pieces, and only as descriptors. Wherever one of them lies, its name begins
// with its SHA-256 or its pack's id.
std::string hash_in_name_of(int file) {
  std::error_code unnamed;
  const std::string name = std::filesystem::read_symlink(path_of_fd(file), unnamed).filename();
  return name.substr(0, cache::kPackIdBytes);
}

image::BlobPlace place_in(const image::Stack& stack, const std::string& sha256) {
  for (const auto& contents : stack.contents) {
    if (const auto found = contents->places.find(sha256); found != contents->places.end())
      return found->second;
  }
  throw Error(Code::unreadable_data, "the parcel is damaged: none of its images has the file " + sha256);
}

vm::Plan fit_to_node(Launcher& launcher, vm::Plan plan, std::string_view needed_processor) {
  const vm::Plan own = launcher.begin_plan({});
  const std::string processor =
      describe_processor(plan.is_full() ? launcher.settings : VmSettings(), own.uses_kvm);
  if (processor != needed_processor) {
    throw Error(Code::missing_feature,
                fmt::format("its guest needs the accelerator and processor {}, and this node has {}",
                            quote(needed_processor), quote(processor)));
  }
  if (plan.is_full() && plan.ram_bytes > host_memory_bytes())
    throw Error(Code::limit_exceeded, "its guest has more memory than this node");
  plan.qemu = own.qemu;
  plan.patience_us = own.patience_us;
  if (plan.computer.uefi_code.empty()) return plan;
  std::tie(plan.computer.uefi_code, plan.computer.uefi_variables) = find_uefi(launcher.settings);
  if (plan.computer.uefi_code.empty())
    throw Error(Code::missing_feature, "its guest has UEFI, and this node lacks the package ovmf");
  return plan;
}

}  // namespace

boost::json::object save_capture(const Capture& capture, const image::Stack& stack,
                                 store::ParcelFiles& parcel) {
  const std::map<std::string, std::string> shared = shared_files_of(stack);
  boost::json::array pieces;
  for (const Fd& file : capture.piece_files) {
    const auto found = shared.find(hash_in_name_of(file.get()));
    pieces.push_back(found != shared.end() ? boost::json::value(found->second) : parcel.add(file.get()));
  }
  boost::json::object files;
  for (const std::string& name : capture.names()) files[name] = parcel.add(capture.open(name).get());
  const vm::Plan& plan = capture.plan;
  return {{"processor", describe_processor({.processor = plan.computer.processor}, plan.uses_kvm)},
          {"hardware", image::encode(capture.hardware)},
          {"plan", parcel.add(vm::make_memory_file("plan", wire::encode(plan)).get())},
          {"pieces", std::move(pieces)},
          {"files", std::move(files)}};
}

std::shared_ptr<const Capture> fetch_capture(Launcher& launcher, const boost::json::object& saved,
                                             const image::Stack& stack, const store::ParcelFiles& parcel) {
  const Fd plan_file = vm::make_memory_file("plan");
  parcel.fetch(saved.at("plan"), plan_file.get());
  const vm::Plan plan =
      fit_to_node(launcher, wire::decode<vm::Plan>(read_file_at(AT_FDCWD, path_of_fd(plan_file.get()))),
                  saved.at("processor").as_string());

  // In the pool, so that guests which come with the same kernel modules share them.
  image::Snapshots& pool = launcher.host.images.snapshots();
  SandboxParts opened;
  std::vector<image::BlobPlace> places;
  for (const boost::json::value& piece : saved.at("pieces").as_array()) {
    if (piece.is_string()) {
      places.push_back(place_in(stack, std::string(piece.as_string())));
      continue;
    }
    const std::string name = store::ParcelFiles::fingerprint_of(piece);
    opened.holds.push_back(pool.take_in(name, [&](int file) { parcel.fetch(piece, file); }));
    places.emplace_back(pool.path_of(name));
  }

  const auto capture = std::make_shared<Capture>(launcher.host.captures.get(), [&](int directory) {
    for (const auto& file : saved.at("files").as_object()) {
      const std::string name(file.key());
      if (name.find('/') != std::string::npos)
        throw Error(Code::unreadable_data, "the parcel is damaged: it has a file " + quote(name));
      parcel.fetch(file.value(), open_at(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0400).get());
    }
  });
  capture->plan = plan;
  capture->hardware = image::decode_hardware(saved.at("hardware").as_string());
  capture->piece_files = launcher.open_pieces(places, opened, plan.computer.disks);
  capture->reliance = std::move(opened.reliance);
  capture->holds = std::move(opened.holds);
  return capture;
}

}  // namespace dsec::backend
