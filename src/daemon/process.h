#pragma once

#include <chrono>

#include "async/loop.h"
#include "base/fd.h"
#include "daemon/config.h"
#include "http/limits.h"

// What a node's process and a gateway's have in common.
namespace dsec::daemon {

Fd catch_stop_signals();  // Before any thread starts, so that they all inherit the mask.
async::Task<> await_signal(async::Loop& loop, int signals);

// For calls that can take minutes, while clients wait for the next process. Nothing is lost by a sudden end.
void end_within(std::chrono::seconds time);

http::Limits http_limits(const Config& config, uint64_t open_files);

}  // namespace dsec::daemon
