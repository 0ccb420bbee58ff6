#pragma once

#include <map>
#include <string>

#include "api/reply.h"
#include "codec/fields.h"
#include "oci/pull_request.h"

// What the routes that reach a registry have in common.
namespace dsec::api {

// The field `credentials`, by registry. No error shows any of it.
std::map<std::string, oci::Credentials> take_credentials(codec::Fields& fields);

async::Task<> send_progress(Reply& reply, oci::Progress progress);

}  // namespace dsec::api
