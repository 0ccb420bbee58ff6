#pragma once

#include "node/call.h"

// A sandbox may have one main process at a time. When that ends, so does all else that commands have running.
namespace dsec::node {

// Throws Code::process_exists while one runs. A program that can't be started counts as a run. A sandbox
// that stops with it does so no sooner than after `least_life`.
async::Task<> start_main(Call& call, const std::shared_ptr<Sandbox>& sandbox, CommandSpec spec,
                         async::Duration least_life);

// For a sandbox that this node has adopted. Never throws.
async::Task<> take_main_over(Services& services, std::shared_ptr<Sandbox> sandbox);

struct MainWait {
  enum class Until { started, ended, gone } until = Until::gone;
  int64_t run = 1;
  async::Duration patience = async::kForever;
};

// Also returns when the sandbox is gone, or the patience is. It doesn't count as activity.
async::Task<> await_main(Sandbox& sandbox, const MainWait& wait, async::Cancellation& cancellation);

}  // namespace dsec::node
