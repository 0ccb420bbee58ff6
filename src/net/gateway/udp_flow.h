#pragma once

#include "async/watch.h"
#include "net/gateway/flow.h"

namespace dsec::net {

class UdpFlow : public Flow {
 public:
  using Flow::Flow;

  void send(std::string_view payload);

 private:
  async::Task<> carry() override;
  void turn_away(Unreachable why) override;
  void interrupt() override;

  Fd socket_;
  std::optional<async::Watch> watch_;
  std::vector<std::string> early_;  // Until there is a socket.
  async::Clock::time_point last_use_;
};

}  // namespace dsec::net
