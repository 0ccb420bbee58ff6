#include "async/watch.h"

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>

#include "async/event.h"

namespace dsec::async {

using Descriptor = boost::asio::posix::stream_descriptor;

// Shared with Asio's handlers, which may run after the Watch is gone.
struct Watch::State {
  struct Direction {
    Event ready;
    bool is_armed = false;
  };
  Direction& operator[](Ready ready) { return directions.at(static_cast<size_t>(ready)); }

  Descriptor descriptor;
  std::array<Direction, 2> directions;
};

Watch::Watch(Loop& loop, int fd) : state_(std::make_shared<State>(State{Descriptor(loop.context(), fd)})) {}

Watch::~Watch() { state_->descriptor.release(); }

Task<bool> Watch::wait(Ready ready, Duration patience) {
  State::Direction& direction = (*state_)[ready];
  direction.ready.clear();
  if (!std::exchange(direction.is_armed, true)) {
    state_->descriptor.async_wait(ready == Ready::to_read ? Descriptor::wait_read : Descriptor::wait_write,
                                  [state = state_, &direction](const boost::system::error_code&) {
                                    direction.is_armed = false;
                                    direction.ready.set();
                                  });
  }
  return direction.ready.wait(patience);
}

void Watch::wake(Ready ready) { (*state_)[ready].ready.set(); }

}  // namespace dsec::async
