#pragma once

#include <boost/asio/posix/stream_descriptor.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>

namespace dsec::async {

// Asio doesn't report a TCP peer's FIN, and takes urgent data for an error. So hang-ups have an epoll
// set of their own, one for the whole loop.
class Hangups : public std::enable_shared_from_this<Hangups> {
 public:
  using Action = std::function<void(uint32_t events)>;

  explicit Hangups(boost::asio::io_context& context);

  // Calls `action` once, on EPOLLHUP, EPOLLERR or one of `events`. It replaces the descriptor's last one.
  void watch(int fd, uint32_t events, Action action);
  void forget(int fd);

 private:
  void arm();
  void dispatch();

  boost::asio::posix::stream_descriptor epoll_;
  std::unordered_map<int, Action> actions_;
  bool is_armed_ = false;
};

}  // namespace dsec::async
