#pragma once

#include "iam/caller.h"
#include "image/reference.h"
#include "node/services.h"
#include "node/wanted_images.h"

namespace dsec::node {

// What one caller's names for images mean, and whether it may use them so. Every name from a request passes
// through here on its way to the store. For the loop's thread.
//
// A plain name is of the caller's project, or else of the nearest above that shares it. PROJECT::NAME is of
// that project. One that the caller may not read is Code::image_not_found, as one that isn't there.
class ImageAccess {
 public:
  ImageAccess(Services& services, iam::Caller& caller) : services_(services), caller_(caller) {}

  async::Task<WantedImages> find(const std::vector<std::string>& references);
  async::Task<WantedImages> find_one(const std::string& reference);

  // For a name to set, by that right. Throws at once if the quota is used up.
  async::Task<NewImage> make(const std::string& name, iam::Right right = iam::Right::image_write);

  // The reference as the store knows it, for a right that only an owner can have.
  std::string own(const std::string& reference, iam::Right right);

  std::string project_of(const std::string& reference) const;
  image::Maker maker_in(const std::string& project) const;

  // Those of its project, those under that, and those that are shared with it.
  std::vector<image::Image> only_visible(std::vector<image::Image> images) const;

 private:
  async::Task<std::string> resolve(const std::string& text);
  async::Task<std::optional<std::string>> find_shared(const std::string& owner, image::Reference reference,
                                                      bool can_do_without);
  async::Task<bool> exists(const std::string& reference, bool can_do_without);

  Services& services_;
  iam::Caller& caller_;
};

}  // namespace dsec::node
