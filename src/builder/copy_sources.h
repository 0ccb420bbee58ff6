#pragma once

#include <functional>
#include <string>
#include <vector>

#include "builder/stage.h"
#include "tree/patterns.h"

namespace dsec::builder {

// One thing that COPY or ADD puts into an image.
struct Piece {
  std::string name;  // A file's. Empty for a tree, whose contents go into the destination.
  std::function<void(tree::Sink& sink, const std::string& name)> send;
};

struct Picking {
  tree::Patterns excluded = tree::Patterns();
  bool keeps_parents = false;
  bool unpacks = false;  // Files that are tars.
  bool is_context = false;
};

// What a source's path or pattern stands for. Throws Code::build_failed if a path leads to nothing.
std::vector<Piece> pick(image::View& view, const std::string& source, const Picking& picking);

// Changes with all that the pieces would put into an image, but their times. It reads them.
std::string fingerprint_of(const std::vector<Piece>& pieces);

}  // namespace dsec::builder
