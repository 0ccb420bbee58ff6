#pragma once

#include <cstdint>
#include <string>

#include "cli/client.h"

namespace dsec::cli {

// Passes a process's output on to this program's, over as many connections as that takes.
struct Output {
  uint64_t stdout_offset = 0;
  uint64_t stderr_offset = 0;

  std::string query() const;  // Asks for the rest.

  // Moves on to where the stream's preface says that it begins, and tells of a gap.
  void skip_to(const boost::json::value& preface);

  // Returns the process's exit code, having told what that can't.
  int pass_on(FrameReader& frames) { return pass_on(frames, *this); }

  // The same for a stream that begins at `from`, with output that may have been passed on before.
  int pass_on(FrameReader& frames, Output from);
};

}  // namespace dsec::cli
