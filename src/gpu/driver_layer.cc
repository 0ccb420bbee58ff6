#include "gpu/driver_layer.h"

#include <fcntl.h>

#include <filesystem>

#include "tree/path.h"
#include "tree/relay.h"
#include "tree/walk.h"

namespace dsec::gpu {
namespace {

// Puts a walk of a file or a directory at a path, as root's.
class Placing : public tree::Relay {
 public:
  Placing(tree::Sink& sink, std::string path, bool is_directory)
      : Relay(sink), path_(std::move(path)), is_directory_(is_directory) {}

  void begin(const tree::Entry& entry) override {
    tree::Entry placed = entry;
    placed.path = is_directory_ && !entry.path.empty() ? tree::join(path_, entry.path) : path_;
    if (entry.kind == tree::Kind::hardlink) placed.target = tree::join(path_, entry.target);
    placed.uid = placed.gid = 0;
    placed.mode &= 0755;
    Relay::begin(placed);
  }

 private:
  std::string path_;
  bool is_directory_;
};

// Programs ask for a library by its soname, which ldconfig has linked beside it on the host.
std::set<std::string> names_of_library(const std::filesystem::path& file) {
  std::set<std::string> names{file.filename()};
  for (const auto& entry : std::filesystem::directory_iterator(file.parent_path())) {
    std::error_code dangling;
    if (entry.is_symlink() && std::filesystem::equivalent(entry, file, dangling))
      names.insert(entry.path().filename());
  }
  return names;
}

bool is_library(std::string_view path) {
  const std::string_view name = tree::last_part_of(path);
  return name.starts_with("lib") && name.find(".so") != std::string_view::npos;
}

std::map<std::string, std::string> links_of(const Driver& driver) {
  std::map<std::string, std::string> links = driver.links;
  for (const auto& [path, source] : driver.files) {
    if (!is_library(path) || path.find("/i386-linux-gnu/") != std::string::npos) continue;
    for (const std::string& name : names_of_library(source))
      links.emplace(tree::join(kLibraryDirectory, name), path);
  }
  // The sandbox's own /dev lies over the layer's.
  std::erase_if(links, [&](const auto& link) {
    return driver.files.contains(link.first) || link.first.starts_with("/dev/");
  });
  return links;
}

}  // namespace

void write_driver_layer(const Driver& driver, tree::Sink& sink) {
  for (const auto& [path, source] : driver.files) {
    Placing placing(sink, tree::normal_path(path), std::filesystem::is_directory(source));
    tree::walk(source, placing);
  }
  for (const auto& [path, text] : links_of(driver))
    sink.begin({.path = tree::normal_path(path), .kind = tree::Kind::symlink, .mode = 0777, .target = text});
}

}  // namespace dsec::gpu
