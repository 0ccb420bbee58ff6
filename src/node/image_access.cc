#include "node/image_access.h"

#include "base/text.h"

namespace dsec::node {
namespace {

using async::Task;
using iam::Right;

constexpr std::array kFirstWithoutTheStore{true, false};

Error no_such_image(const std::string& reference) {
  return {Code::image_not_found,
          "there is no image " + quote(reference) + ", or it is not shared with this project"};
}

// Without the project that it may name.
image::Reference parse_plain(const std::string& text) {
  image::Reference reference = image::parse_reference(image::split_project(text).rest);
  if (reference.project) throw Error(Code::invalid_argument, quote(text) + " names two projects");
  return reference;
}

std::string stored_in(const std::string& project, image::Reference reference) {
  reference.project = project;
  return reference.text();
}

}  // namespace

std::string ImageAccess::project_of(const std::string& reference) const {
  const auto written = image::split_project(reference).project;
  return written ? iam::parse_path(*written) : caller_.project();
}

image::Maker ImageAccess::maker_in(const std::string& project) const {
  const iam::Owner owner = caller_.as_owner(project);
  return {.realm = caller_.directory().project(project).id,
          .principals = owner.principals,
          .most_bytes = static_cast<uint64_t>(caller_.directory().quota_of(owner)[iam::kStoredBytes])};
}

std::string ImageAccess::own(const std::string& reference, Right right) {
  const std::string project = project_of(reference);
  caller_.require(right, {project});
  const image::Reference plain = parse_plain(reference);
  return project.empty() && !plain.repository.empty() ? std::string(image::split_project(reference).rest)
                                                      : stored_in(project, plain);
}

Task<NewImage> ImageAccess::make(const std::string& name, Right right) {
  const std::string project = project_of(name);
  caller_.deed.subject = name;
  NewImage made{own(name, right), maker_in(project)};
  caller_.deed.project = project;
  const iam::Owner owner = caller_.as_owner(project);
  co_await services_.stored.require_room(owner);
  co_return made;
}

Task<WantedImages> ImageAccess::find(const std::vector<std::string>& references) {
  WantedImages wanted;
  for (const std::string& reference : references) {
    std::string stored = co_await resolve(reference);
    wanted.references.push_back(std::move(stored));
  }
  const std::string home = image::project_in(wanted.references.at(0));
  // Or a share would let its receiver write to the owner's project.
  if (caller_.may(Right::image_pull, {home}) && home == project_of(references[0]) &&
      caller_.directory().all<iam::Project>().find(home) != nullptr)
    wanted.puller = maker_in(home);
  co_return wanted;
}

Task<WantedImages> ImageAccess::find_one(const std::string& reference) {
  const std::vector<std::string> references{reference};
  co_return co_await find(references);
}

Task<std::string> ImageAccess::resolve(const std::string& text) {
  const bool names_project = image::split_project(text).project.has_value();
  // For the administrator a digest alone may be of any project.
  if (caller_.is_administrator() && caller_.project().empty() && !names_project) co_return text;
  const std::string project = project_of(text);
  const image::Reference reference = parse_plain(text);
  if (names_project && !caller_.may(Right::image_read, {project})) {
    caller_.require(Right::image_read);
    const std::optional<std::string> shared = co_await find_shared(project, reference, false);
    if (!shared) throw no_such_image(text);
    co_return *shared;
  }
  std::string stored = own(text, Right::image_read);
  // Only from above, so that no stranger can put an image in the place of a registry's.
  std::vector<std::string> lenders = iam::lineage_of(project);
  std::erase_if(lenders, [&](const std::string& each) {
    return names_project || each == project || !caller_.directory().shares_anything(each, project);
  });
  if (lenders.empty()) co_return stored;
  // First as far as the node knows, so that an image which it has starts while the store is away.
  for (const bool can_do_without : kFirstWithoutTheStore) {
    const bool has_own = co_await exists(stored, can_do_without);
    if (has_own) break;
    for (const std::string& lender : lenders) {
      const std::optional<std::string> shared = co_await find_shared(lender, reference, can_do_without);
      if (shared) co_return *shared;
    }
  }
  co_return stored;
}

Task<std::optional<std::string>> ImageAccess::find_shared(const std::string& owner,
                                                          image::Reference reference, bool can_do_without) {
  const iam::Directory& directory = caller_.directory();
  const auto is_shared = [&directory, owner, viewer = caller_.project()](const std::string& name) {
    return directory.is_shared(owner, name, viewer);
  };
  if (!directory.shares_anything(owner, caller_.project())) co_return std::nullopt;
  std::string name = reference.digest.empty() ? reference.name() : iam::kEveryImage;
  std::string stored = stored_in(owner, reference);
  if (!reference.digest.empty() && !is_shared(name)) {
    std::vector<image::Image> images;
    co_await services_.image_lookups.run([&] { images = services_.images.look_up(stored); });
    for (const image::Image& image : images) {
      if (is_shared(name)) break;
      name = image::split_project(image.name).rest;
      stored = image.name + (name.find('@') == std::string::npos ? "@" + reference.digest : "");
    }
  }
  if (!is_shared(name)) co_return std::nullopt;
  const bool is_there = co_await exists(stored, can_do_without);
  if (!is_there) co_return std::nullopt;
  caller_.keep_requiring([is_shared, name, stored] {
    if (!is_shared(name)) throw no_such_image(stored);
  });
  co_return stored;
}

Task<bool> ImageAccess::exists(const std::string& reference, bool can_do_without) {
  image::Store& store = services_.images;
  bool is_there = store.nearness({reference}) == image::Nearness::at_hand;
  if (!is_there && store.is_shared())
    co_await services_.image_lookups.run([&] { is_there = store.has(reference, can_do_without); });
  co_return is_there;
}

std::vector<image::Image> ImageAccess::only_visible(std::vector<image::Image> images) const {
  std::erase_if(images, [&](const image::Image& image) {
    const std::string owner = image::project_in(image.name);
    if (iam::is_within(owner, caller_.project()) && caller_.may(Right::image_read, {owner})) return false;
    return !caller_.directory().is_shared(owner, std::string(image::split_project(image.name).rest),
                                          caller_.project());
  });
  return images;
}

}  // namespace dsec::node
