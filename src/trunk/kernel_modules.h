#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::trunk {

// What a guest loads from its first file system. It finds the rest in a volume.
inline constexpr auto kBootModules =
    std::to_array<const char*>({"crc32c_generic", "virtio_blk", "virtio_net", "virtio_balloon", "virtio_pmem",
                                "nd_pmem", "ext4", "erofs", "overlay"});

// The files to load for a module, in order, from the text of modules.dep. None if it is built in, or unknown.
std::vector<std::string> files_of_module(std::string_view dependencies, std::string_view name);

// The modules that answer to a name, from the text of modules.alias.
std::vector<std::string> modules_called(std::string_view aliases, const std::string& name);

}  // namespace dsec::trunk
