#pragma once

#include "node/setting.h"
#include "wire/messages.h"

// A call's values over the sandbox's defaults, spelled out for the agent, which keeps none.
namespace dsec::node {

inline constexpr const char* kDefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

uint64_t to_microseconds(double seconds);

wire::Run make_run(const Setting& sandbox, const CommandSpec& command);
wire::FileRequest make_file_request(const Setting& sandbox, const FileSpec& file);

}  // namespace dsec::node
