#pragma once

#include <map>
#include <string>

#include "image/contents.h"

namespace dsec::image {

// Packs the files, which are descriptors by SHA-256, and puts them in the store as the layer's.
void upload(const std::map<std::string, int>& files, StoredLayer& layer, const FilePool& drafts,
            store::Objects& objects, store::Catalog& catalog);

}  // namespace dsec::image
