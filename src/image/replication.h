#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "store/objects.h"

// Copies images from one shared store to another. Both calls block, and are safe beside collections in either
// store. Each pack passes through a nameless file in `scratch_directory`. A stop is Code::unavailable.
namespace dsec::image {

inline constexpr const char* kUsualScratchDirectory = "/var/tmp";

// `name` is as Image::name has it. Returns the bytes of the packs that `to` lacked.
uint64_t copy_image(const std::shared_ptr<store::Objects>& from, const std::shared_ptr<store::Objects>& to,
                    const std::string& node_id, const std::string& name, const std::stop_token& stop = {},
                    const std::string& scratch_directory = kUsualScratchDirectory);

using Uses = std::vector<std::pair<std::string, uint64_t>>;  // Counts by digest.

struct Filled {
  struct Chosen {
    std::string name;
    std::string digest;
    uint64_t uses = 0;
    uint64_t bytes = 0;  // Of its packs, with those that others share.
  };

  std::vector<Chosen> images;        // One for each name, the most used first.
  std::vector<std::string> removed;  // Names, sorted.
  uint64_t copied_bytes = 0;
  uint64_t total_bytes = 0;  // Of the chosen packs, each once.
};

// Leaves `to` with just the most used images that fit, and collects its garbage. A digest that has no name in
// `from` is passed over, and the counts of one that comes twice add up.
Filled fill_store(const std::shared_ptr<store::Objects>& from, const std::shared_ptr<store::Objects>& to,
                  const std::string& node_id, const Uses& uses, uint64_t most_bytes,
                  const std::stop_token& stop = {},
                  const std::string& scratch_directory = kUsualScratchDirectory);

}  // namespace dsec::image
