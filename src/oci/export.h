#pragma once

#include <functional>
#include <string>

#include "image/store.h"
#include "oci/job.h"
#include "tar/tar.h"

// Images as OCI has them. Each mount of a stack becomes a layer, so the tree is just what a sandbox has.
namespace dsec::oci {

inline constexpr const char* kManifestType = "application/vnd.oci.image.manifest.v1+json";

// A blob is given as an open file, from its start.
using PutBlob = std::function<void(const std::string& digest, uint64_t size, int file)>;

// Puts the layers and the config, each once, and returns the manifest.
std::string export_blobs(image::Store& store, const image::Stack& stack, bool is_compressed, Job& job,
                         const PutBlob& put);

// Writes an OCI layout as a tar, which `docker load` takes too. `name` is NAME:TAG, or empty.
void export_archive(image::Store& store, const image::Stack& stack, const std::string& name, Job& job,
                    const tar::Output& output);

}  // namespace dsec::oci
