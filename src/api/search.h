#pragma once

#include <cstdint>

// The bounds of a search's page, which a gateway goes by too.
namespace dsec::api {

inline constexpr int64_t kUsualSearchRows = 50;
inline constexpr int64_t kMostSearchRows = 200;
inline constexpr int64_t kMostSearchOffset = 1000;

}  // namespace dsec::api
