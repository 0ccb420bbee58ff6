#pragma once

#include "gateway/visit.h"

// What an operator asks. A node that doesn't answer is left out, since that is when one looks.
namespace dsec::gateway {

void require_watcher(Visit& visit, std::string_view known_query);

async::Task<> gather_status(Visit& visit);
async::Task<> gather_search(Visit& visit);
async::Task<> gather_image_cache(Visit& visit);
async::Task<> tell_metrics(Visit& visit);  // Its own, or one node's.
async::Task<> tell_targets(Visit& visit);

}  // namespace dsec::gateway
