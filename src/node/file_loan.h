#pragma once

#include <functional>

#include "async/stream.h"
#include "node/call.h"
#include "node/spec.h"

namespace dsec::node {

// Opens a regular file as read_file() or write_file() would, and hands it to a client on this machine, which
// then copies at the speed of cp. `accept` is called once it is open, and gives the client's socket. There:
//
//   node     one byte, with the file
//   client   'y' if it has copied all; otherwise it ends its direction
//   node     'y' if the copy stands; then the end, by when a new file that was given up is gone
async::Task<> lend_file(Call& call, const FileSpec& spec, bool for_writing,
                        const std::function<async::Task<async::Stream*>()>& accept);

}  // namespace dsec::node
