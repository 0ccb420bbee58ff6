#pragma once

#include <optional>
#include <string>
#include <vector>

#include "async/io.h"
#include "node/call.h"
#include "node/spec.h"

// Processes that have been started. The agent keeps them, so the node has nothing to recover.
namespace dsec::node {

async::Task<std::vector<wire::ProcessInfo>> list_processes(Call& call);
async::Task<wire::ProcessInfo> inspect_process(Call& call, const std::string& id, bool awaits_end);

// Returns when it is gone, with all that it started.
async::Task<wire::ProcessInfo> kill_process(Call& call, const std::string& id);

async::Task<> signal_process(Call& call, const std::string& id, int64_t number,
                             const std::optional<std::string>& name);
async::Task<> resize_terminal(Call& call, const std::string& id, const TerminalSize& size);
async::Task<> write_input(Call& call, const std::string& id, const WriteSpec& spec, async::Input& input);

// A read past all output only takes a reader's place, which is how a client leaves a stream over TCP. True if
// this is one, and it has been done without waking the sandbox.
bool dismiss_while_paused(Call& call, const std::string& id, const ReadSpec& spec);

// Returns where the output begins. relay_output() then gives it, and the exit if the process has ended.
async::Task<wire::Offsets> begin_reading(Call& call, const std::string& id, const ReadSpec& spec,
                                         bool only_looks = false);
async::Task<std::optional<wire::Exit>> relay_output(Call& call, uint64_t max_output, async::Output& output,
                                                    async::Output& error_output);

wire::ProcessInfo decode_process(std::string_view payload);

}  // namespace dsec::node
