#pragma once

#include "gateway/visit.h"

// Asking every node the same.
namespace dsec::gateway {

struct Part {
  std::string node;
  boost::json::object object;
};

using Matters = std::function<bool(const cluster::Peer&)>;  // The call fails without that node's answer.

async::Task<std::vector<Part>> gather(Visit& visit, const Matters& matters);

// The first node has checked the call, and has it in the history.
async::Task<std::vector<Part>> gather_rest(Visit& visit, const cluster::Peer& first,
                                           const cluster::Answer& answer, const Matters& matters);

boost::json::array joined(std::vector<Part>& parts, std::string_view name);
async::Task<> send_list(Visit& visit, const char* name, boost::json::array items);

}  // namespace dsec::gateway
