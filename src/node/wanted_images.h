#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/maker.h"

namespace dsec::node {

// Images that their caller may use, as the store knows them.
struct WantedImages {
  std::vector<std::string> references;  // Lowest first.
  std::optional<image::Maker> puller;   // Null unless the first may be pulled when it is missing.
};

struct NewImage {
  std::string name;  // As the store knows it.
  image::Maker maker;
};

}  // namespace dsec::node
