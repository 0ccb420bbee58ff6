#pragma once

#include <string_view>

namespace dsec::net {

// filter.bpf.c, compiled.
std::string_view filter_object();

}  // namespace dsec::net
