#pragma once

#include <string>
#include <vector>

#include "async/io.h"
#include "node/services.h"

// The image store's slow calls, for tasks on the loop.
namespace dsec::node {

async::Task<image::Image> import_image(Services& services, const std::string& name, const std::string& at,
                                       async::Input& tar);
async::Task<image::Image> remove_image(Services& services, const std::string& reference);
async::Task<std::vector<image::Image>> list_images(Services& services);

}  // namespace dsec::node
