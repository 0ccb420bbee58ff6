#include "async/hangups.h"

#include <sys/epoll.h>

#include <boost/asio/io_context.hpp>

#include "base/error.h"

namespace dsec::async {

Hangups::Hangups(boost::asio::io_context& context)
    : epoll_(context, check(::epoll_create1(EPOLL_CLOEXEC), "make an epoll set")) {}

void Hangups::watch(int fd, uint32_t events, Action action) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  check(
      ::epoll_ctl(epoll_.native_handle(), actions_.contains(fd) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event),
      "watch a connection");
  actions_[fd] = std::move(action);
  arm();
}

void Hangups::forget(int fd) {
  if (actions_.erase(fd) == 0) return;
  ::epoll_ctl(epoll_.native_handle(), EPOLL_CTL_DEL, fd, nullptr);
  if (actions_.empty()) epoll_.cancel();  // Or the loop would never run out of work.
}

void Hangups::arm() {
  if (actions_.empty() || std::exchange(is_armed_, true)) return;
  epoll_.async_wait(epoll_.wait_read,
                    [self = shared_from_this()](const boost::system::error_code& cancelled) {
                      if (!cancelled) self->dispatch();
                      self->is_armed_ = false;
                      self->arm();
                    });
}

// One event at a time, since an action may forget other descriptors. Some may watch again, hence the count.
void Hangups::dispatch() {
  epoll_event event{};
  for (size_t left = actions_.size(); left > 0; --left) {
    if (::epoll_wait(epoll_.native_handle(), &event, 1, 0) != 1) return;
    const int fd = event.data.fd;
    const Action action = std::move(actions_.at(fd));
    forget(fd);
    action(event.events);
  }
}

}  // namespace dsec::async
