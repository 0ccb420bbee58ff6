#pragma once

#include <atomic>
#include <memory>
#include <string_view>

namespace dsec::cli {

// Stands for a reset on the socket that start_tls returns, which can carry none. Whoever has one to pass
// on, at either end, sets this and then closes.
using CutFlag = std::shared_ptr<std::atomic<bool>>;

// While this is on, closing a TCP socket resets it. So does the end of the program.
void set_reset_on_close(int socket, bool on);

// Passes bytes both ways, `first` to `local` before any, and each direction's orderly end. Returns false
// at a break, which the caller passes on by closing both sockets.
bool relay(int local, int tunnel, std::string_view first, const std::atomic<bool>& tls_was_cut);

}  // namespace dsec::cli
