#pragma once

#include <vector>

#include "image/store.h"
#include "oci/blobs.h"
#include "oci/job.h"

namespace dsec::oci {

// Converts those that the store lacks, several at once, straight from their bytes. The first failure
// cancels the job.
std::vector<image::Layer> convert_layers(image::Store& store, Blobs& blobs,
                                         const std::vector<Descriptor>& layers, const Config& config,
                                         Job& job);

}  // namespace dsec::oci
