#pragma once

#include "async/io.h"
#include "node/call.h"
#include "node/spec.h"
#include "wire/messages.h"

namespace dsec::node {

// Output flows while the command runs. Without `input`, stdin is /dev/null.
async::Task<wire::Exit> run_command(Call& call, const CommandSpec& spec, async::Input* input,
                                    async::Output& output, async::Output& error_output);

// A spawned process or a kept shell. Returns once its program runs.
async::Task<wire::ProcessInfo> start_process(Call& call, const CommandSpec& spec);

}  // namespace dsec::node
