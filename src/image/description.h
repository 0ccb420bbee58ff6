#pragma once

#include <string>
#include <string_view>

#include "image/contents.h"

// The stored forms of an image. What can't be read back is Code::unreadable_data.
namespace dsec::image {

// An image in the shared store. A converted layer is described as an image of that one layer.
struct Described {
  Image image;
  Packs packs;

  std::vector<std::string> pack_ids() const;
  bool is_whole_in(store::Objects& objects) const;  // By its packs' sizes.
};

// Of its layers and defaults.
std::string digest_of(const Image& image);

std::string encode(const Defaults& defaults);
Defaults decode_defaults(std::string_view text);

// Without its name and time.
std::string encode(const Described& described);
Described decode_described(std::string_view text);

}  // namespace dsec::image
