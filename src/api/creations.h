#pragma once

#include "api/route.h"

namespace dsec::api {

// What a request for a sandbox means for this caller. Throws unless it is valid and allowed.
async::Task<node::Creation> plan_creation(iam::Caller& caller, node::ImageAccess& images,
                                          std::string_view text);

}  // namespace dsec::api
