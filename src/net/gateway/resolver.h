#pragma once

#include "net/gateway/shared.h"

namespace dsec::net {

// Answers one DNS query of a sandbox. No query is passed on: the node only looks up the address of an allowed
// name, and the sandbox gets a synthetic one.
async::Task<> answer_query(Shared& shared, std::shared_ptr<Link> link, Endpoint asker, std::string bytes);

}  // namespace dsec::net
