#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dsec {

// For the client, which must not load libcrypto. Null if it is no base64; line ends and padding are passed
// over.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace dsec
