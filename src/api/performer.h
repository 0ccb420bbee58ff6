#pragma once

#include "api/route.h"
#include "journal/entry.h"

// Operations that the node asks of itself. They take the way of any client's, and so have its checks.
namespace dsec::api {

// An error is in the outcome.
async::Task<journal::Outcome> perform(Parts parts, iam::Caller& caller, const std::string& sandbox,
                                      const journal::Operation& operation, async::Cancellation& cancellation);

// Waits for the commands with a key that were running when the last node went, so that their results are
// recorded whether or not anyone asks again.
async::Task<> rejoin_commands(Parts parts);

}  // namespace dsec::api
