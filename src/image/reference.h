#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::image {

// A name or a reference may begin with PROJECT::, where "/" is the root.
struct Qualified {
  std::optional<std::string_view> project;
  std::string_view rest;
};
Qualified split_project(std::string_view text);

// These two take a name as the store has it. The second gives what it is called in another project.
std::string project_in(std::string_view name);
std::string name_seen_from(const std::string& viewer, const std::string& name);

// NAME[:TAG][@DIGEST] in Docker's grammar, or a digest alone. Parts that are absent are empty.
struct Reference {
  std::string repository;
  std::string tag;
  std::string digest;
  std::optional<std::string> project;  // Without one a name is the root's, and a digest alone is anyone's.

  std::string full_repository() const {
    return project.value_or("").empty() ? repository : *project + "::" + repository;
  }
  std::string name() const { return full_repository() + ":" + (tag.empty() ? "latest" : tag); }

  // What an image is called that was pulled by this digest.
  std::string pinned_name() const { return full_repository() + "@" + digest; }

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
