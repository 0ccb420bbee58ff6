#pragma once

#include <string>
#include <string_view>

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
};

// Throws Code::invalid_argument, saying what is wrong.
Reference parse_reference(std::string_view text);

}  // namespace dsec::image
