#pragma once

#include "node/spec.h"
#include "wire/messages.h"

// A call's values over the sandbox's defaults, spelled out for the agent, which keeps none.
namespace dsec::node {

uint64_t to_microseconds(double seconds);

wire::Run make_run(const SandboxSpec& sandbox, const CommandSpec& command);
wire::FileRequest make_file_request(const SandboxSpec& sandbox, const FileSpec& file);

}  // namespace dsec::node
