#pragma once

#include "gateway/visit.h"

// The routes that a gateway answers from what it has watched.
namespace dsec::gateway {

async::Task<> list_nodes(Visit& visit);
async::Task<> report_use(Visit& visit);

}  // namespace dsec::gateway
