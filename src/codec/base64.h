#pragma once

#include <string>
#include <string_view>

namespace dsec::codec {

std::string to_base64(std::string_view bytes);
std::string decode_base64(std::string_view field, std::string_view text);  // Throws, naming the field.

}  // namespace dsec::codec
