#pragma once

#include <chrono>
#include <functional>

#include "cli/client.h"

// Riding out a restart of the node, a broken connection, or a gateway that can't reach the node.
namespace dsec::cli {

inline constexpr std::chrono::seconds kReconnectPatience(60);

// Calls `attempt`, and again whenever it has lost the node and that is back within `patience`. A node
// that was never reached is not waited for. `is_repeat` says that the node may have seen an earlier attempt.
void persist(const Client& client, const std::function<void(bool is_repeat)>& attempt,
             std::chrono::seconds patience = kReconnectPatience);

// Client::call, for a request that can be repeated as it is.
boost::json::value call_persistently(const Client& client, const std::string& method,
                                     const std::string& target, const boost::json::value& body = {},
                                     std::chrono::seconds patience = kReconnectPatience);

// Starts one sandbox. In a cluster a key has a home node, so with no `key` it draws another while that is
// away.
boost::json::value create_persistently(const Client& client, boost::json::object request,
                                       const std::optional<std::string>& key = {});

}  // namespace dsec::cli
