#include "image/upload.h"

namespace dsec::image {

void upload(const std::map<std::string, int>& files, StoredLayer& layer, const FilePool& drafts,
            store::Objects& objects, store::Catalog& catalog) {
  std::map<std::string, FilePool::Draft> packed;
  std::vector<std::string> ids;
  for (const auto& [sha256, file] : files) {
    const FilePool::Draft& draft = packed.try_emplace(sha256, drafts).first->second;
    ids.push_back((layer.packs[sha256] = store::write_pack(file, draft.fd())).id);
  }
  layer.claim = catalog.claim(ids);
  // Even over one that is there, so that importing again repairs it.
  for (const auto& [sha256, draft] : packed) objects.put_file(layer.packs[sha256].key(), draft.fd());
}

}  // namespace dsec::image
