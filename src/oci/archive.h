#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "image/store.h"

namespace dsec::oci {

// Imports the image in what `docker save` wrote, or in an OCI layout. Null if the tree is neither. Of several
// images, it takes the one that is tagged `name`.
std::optional<image::Image> import_archive(image::Store& store, const std::string& name, image::Staged& tree,
                                           const image::Maker& maker, const std::stop_token& stop);

}  // namespace dsec::oci
