#pragma once

#include <string>
#include <string_view>

namespace dsec::tree {

inline constexpr size_t kLongestName = 255;
inline constexpr size_t kLongestPath = 4095;
inline constexpr size_t kLongestSpelling = 4 * kLongestPath;  // Of one, with its "./" and "//".

// A member's name as Entry::path wants it: "/bin/t", "./bin//t" and "bin/t/" all give "bin/t".
// Throws Code::invalid_archive, naming the member, for "..", a NUL, a part over 255 bytes or a path
// over 4,095.
std::string normal_path(std::string_view name);

// For normal paths, in which the root is "".
std::string_view parent_of(std::string_view path);
std::string_view last_part_of(std::string_view path);
std::string join(std::string_view parent, std::string_view below);
bool is_within(std::string_view path, std::string_view directory);  // Or is that itself.

}  // namespace dsec::tree
