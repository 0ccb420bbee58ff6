#pragma once

#include <functional>
#include <thread>

#include "image/holds.h"
#include "image/shared_names.h"
#include "image/staged_layer.h"
#include "image/upload.h"

namespace dsec::image {

// The images of the shared store, as one node sees them. Safe across threads.
class SharedImages {
 public:
  // `after_release` runs when Contents have been let go of.
  SharedImages(const std::string& directory, const Sharing& sharing, std::function<void()> after_release);

  // `has_local` says that the caller can do without an answer.
  std::optional<HeldImage> take(const Reference& reference, bool has_local);
  std::optional<Image> find(const Reference& reference, bool has_local);
  Packs packs_of(const Reference& reference);  // It takes no hold, and fetches no metadata.
  Nearness nearness(const Reference& reference, bool has_local);

  std::optional<Image> find_whole(const std::string& name);
  std::shared_ptr<const void> keep(const std::string& digest) { return holds_.keep(digest); }

  std::vector<Image> look_up(const Reference& reference);
  std::vector<Image> list();
  void forget_names() { names_.doubt_all(); }

  StoredLayer upload(StagedLayer& staged) { return staged.upload_to(*objects_, catalog_); }
  void upload(const std::map<std::string, int>& files, StoredLayer& layer, const FilePool& drafts) {
    image::upload(files, layer, drafts, *objects_, catalog_);
  }
  std::shared_ptr<const Contents> hold(const Described& described) { return holds_.take(described); }
  void put(const Described& described);
  void erase(const std::string& name);

  std::optional<StoredLayer> conversion(const std::string& source);
  void put_conversion(const StoredLayer& layer);

  store::Collected collect(bool is_dry_run, const std::stop_token& stop);
  void release_unused(Holds::Clock::duration time);

 private:
  SharedNames::Meaning resolve(const Reference& reference, bool has_local);
  bool will_do(const SharedNames::Meaning& meaning, bool has_local);
  void keep_house(const std::stop_token& stop);

  std::shared_ptr<store::Objects> objects_;
  std::function<void()> after_release_;
  store::Catalog catalog_;
  MetadataCache metadata_;
  Holds holds_{metadata_, *objects_, catalog_};
  SharedNames names_{catalog_};
  std::jthread housekeeper_;
};

}  // namespace dsec::image
