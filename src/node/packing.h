#pragma once

#include <string>
#include <vector>

#include "image/trimmer.h"
#include "node/sandbox.h"

namespace dsec::node {

struct PackSpec {
  NewImage image;
  std::vector<std::string> exclude;  // Patterns.
  std::vector<std::string> keep;     // Those of residue that is to stay.
  Strings env;                       // For the image, over its base's.
  std::optional<bool> memory;        // For a full VM, where it is the default.
  std::optional<std::vector<std::string>> entrypoint;
  std::optional<std::vector<std::string>> cmd;
};

struct Packed {
  image::Image image;
  std::vector<image::LeftOut> left_out;
  uint64_t unlisted = 0;  // More paths that were left out.
  std::vector<std::string> warnings;
};

// Makes an image of the sandbox's images and its changes. After an error or a cancellation no name has
// changed.
async::Task<Packed> pack(Services& services, std::shared_ptr<Sandbox> sandbox, const PackSpec& spec,
                         async::Cancellation& cancellation);

}  // namespace dsec::node
