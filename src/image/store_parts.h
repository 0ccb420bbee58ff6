#pragma once

#include "image/local_images.h"
#include "image/shared_images.h"
#include "image/snapshots.h"
#include "image/stacks.h"
#include "image/store.h"

namespace dsec::image {

struct Store::Parts {
  Parts(const std::string& directory, const Sharing& sharing);

  std::unique_ptr<StagedLayer> stage(const std::string& at, const Source& source) const {
    return std::make_unique<StagedLayer>(*local.pool(), at, source,
                                         shared ? BlobUse::passing : BlobUse::kept);
  }

  std::shared_ptr<StoredLayer> keep(StagedLayer& staged) {
    return std::make_shared<StoredLayer>(
        shared ? shared->upload(staged) : staged.keep_in(*local.pool(), FilePool::Durability::durable));
  }

  std::shared_ptr<StoredLayer> recall(const std::string& key) {
    auto known = shared ? shared->conversion(key) : local.conversion(key);
    if (!known) return nullptr;
    known->info.source.clear();
    return std::make_shared<StoredLayer>(std::move(*known));
  }

  // A layer of metadata that is on the node, over blobs that `contents` has.
  Layer adopt(LayerInfo info, const std::string& metadata_path,
              const std::shared_ptr<const Contents>& contents);

  void change_name(const std::string& name, const Image* image, const Maker& maker,
                   const std::function<void()>& work) {
    const KeyedMutex::Lock alone(naming, name);
    accountant == nullptr ? work() : accountant->change(name, image, maker, work);
    stacks->sweep();
  }

  // A digest means the same everywhere, so the store needn't be asked for one that is here.
  bool must_ask_store(const Reference& reference, bool has_local) const {
    return shared && (reference.digest.empty() || !has_local);
  }

  std::string path;
  Fd lock;
  LocalImages local;
  Snapshots snapshots{path + "/snapshots"};
  std::shared_ptr<Stacks> stacks = std::make_shared<Stacks>(local.pool());
  std::shared_ptr<store::Objects> objects;
  std::optional<SharedImages> shared;
  KeyedMutex converting;
  KeyedMutex naming;
  Accountant* accountant = nullptr;
};

}  // namespace dsec::image
