#pragma once

#include <array>

#include "foreign/api.h"

// What every protocol does with the API.
namespace dsec::foreign {

inline constexpr int64_t kNeverIdle = int64_t{365} * 24 * 3600;  // The longest idle time there is.

// Docker's and E2B's commands end when their output does, and scripts that write through `tee` rely on it.
inline constexpr double kOutputGrace = 2;

Ask ask_sandbox(std::string method, const std::string& sandbox, std::initializer_list<std::string> rest = {});

async::Task<> try_call(Api& api, const Ask& ask);  // For what the client's own call can do without.

// For a call that changes nothing: it is made again while a gateway can't reach the node, for a minute.
async::Task<boost::json::object> call_patiently(Api& api, const Ask& ask);

struct Position {
  std::array<uint64_t, 2> offsets{};  // In stdout and stderr.
  bool may_skip = false;              // To the oldest output that is still kept.
};

// Reads a process's output in the same way, each byte once, and gives the ending. `ask` is for such a route,
// without offsets. Throws Code::output_lost if some is no longer kept.
async::Task<boost::json::object> follow_output(Api& api, const Ask& ask, Listener& listener,
                                               Position& position);

// The live sandboxes of the caller's own project, with those labels, each as KEY=VALUE.
async::Task<boost::json::array> list_sandboxes(Api& api, const std::vector<std::string>& labels);

}  // namespace dsec::foreign
