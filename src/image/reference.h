#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dsec::image {

// NAME[:TAG][@DIGEST] in Docker's grammar, or a digest alone. Parts that are absent are empty.
struct Reference {
  std::string repository;
  std::string tag;
  std::string digest;

  std::string name() const { return repository + ":" + (tag.empty() ? "latest" : tag); }

  // What an image is called that was pulled by this digest.
  std::string pinned_name() const { return repository + "@" + digest; }

  // The same for all the ways to write it.
  std::string text() const;

  // Whether an image of this digest may be meant when it is called `name`.
  bool allows(std::string_view name) const;

  // The entries that are meant. `named` and `with_digest` each give a vector of things that have a `name`;
  // the second goes by an image's own digest and by its origin's.
  auto look_up(const auto& named, const auto& with_digest) const {
    if (digest.empty()) return named(name());
    if (!repository.empty()) {
      if (auto pinned = named(pinned_name()); !pinned.empty()) return pinned;
    }
    auto entries = with_digest(digest);
    std::erase_if(entries, [this](const auto& entry) { return !allows(entry.name); });
    return entries;
  }
};

// Throws Code::invalid_argument, saying what is wrong.
Reference parse_reference(std::string_view text);

// The full form of a name to be set. The only digest that it may have is `origin`. Throws the same.
std::string name_for_new_image(std::string_view text, std::string_view origin = {});

}  // namespace dsec::image
