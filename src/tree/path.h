#pragma once

#include <string>
#include <string_view>

namespace dsec::tree {

// A member's name as Entry::path wants it: "/bin/t", "./bin//t" and "bin/t/" all give "bin/t".
// Throws Code::invalid_archive, naming the member, for "..", a NUL, a part over 255 bytes or a path
// over 4,095.
std::string normal_path(std::string_view name);

}  // namespace dsec::tree
