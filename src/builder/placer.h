#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "image/view.h"
#include "tree/patterns.h"
#include "tree/relay.h"

namespace dsec::builder {

struct Owner {
  uint32_t uid = 0;
  uint32_t gid = 0;
};

// USER[:GROUP], by the image's own files. As with Docker's --chown, a number alone is the group too.
Owner find_owner(image::View& image, const std::string& user);

// The value of --chmod, in octal or as chmod(1) has it. Throws Code::invalid_dockerfile.
using ModeChange = std::function<uint32_t(uint32_t mode, bool is_directory)>;
ModeChange parse_mode_change(const std::string& text);

struct Placing {
  std::optional<Owner> owner;
  ModeChange change_mode;
  bool implies_directories = false;  // For a layer that must fit any image.
};

// Makes a layer that puts trees into an image. Paths follow the image's links, its directories stay as they
// are, and missing ones are made.
class Placer : public tree::Relay {
 public:
  Placer(tree::Sink& layer, image::View& image, Placing placing = {})
      : Relay(layer), image_(image), placing_(std::move(placing)) {}

  // Makes it if need be. The paths of the entries that follow start there.
  void enter(const std::string& directory);

  void begin(const tree::Entry& entry) override;

 private:
  std::string place_of(const std::string& path);
  void ensure_directory(const std::string& path);

  image::View& image_;
  Placing placing_;
  std::string directory_;
  std::map<std::string, tree::Kind> placed_;                        // Directories and symlinks.
  std::optional<std::pair<std::string, std::string>> last_parent_;  // As given, and its place.
};

// Sends what lies at `place` under the name `path`, and all below it. A directory's contents alone, if that
// is empty. `excluded` goes by the paths that are sent.
void send_tree(image::View& view, const image::Overlaid& place, const std::string& path, tree::Sink& sink,
               const tree::Patterns& excluded = tree::Patterns());

}  // namespace dsec::builder
