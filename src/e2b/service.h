#pragma once

#include <memory>

#include "e2b/settings.h"
#include "foreign/api.h"
#include "foreign/protocol.h"

namespace dsec::e2b {

// Both must outlive it.
std::unique_ptr<foreign::Protocol> make_service(const foreign::Native& native, const Settings& settings);

}  // namespace dsec::e2b
