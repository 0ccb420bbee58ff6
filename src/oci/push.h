#pragma once

#include <string>

#include "image/store.h"
#include "oci/job.h"
#include "oci/settings.h"

namespace dsec::oci {

// Pushes the stack as one image to `destination.image`, and never to a mirror. Returns the manifest's digest.
// Blocks.
std::string push(image::Store& store, const image::Stack& stack, const Settings& settings,
                 const PullRequest& destination, Job& job);

}  // namespace dsec::oci
