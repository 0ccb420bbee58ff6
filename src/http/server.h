#pragma once

#include <list>

#include "async/event.h"
#include "async/stream.h"
#include "http/connection.h"

namespace dsec::http {

class Server {
 public:
  Server(async::Loop& loop, Handler handler) : loop_(loop), handler_(std::move(handler)) {}

  // From a listening, non-blocking socket, which must outlive the server.
  void take_clients(int socket);

  // Takes no more connections, hangs up on the rest, and waits until their handlers are over.
  async::Task<> close();

 private:
  async::Task<> accept_from(int socket, std::list<async::Watch>::iterator watch);
  async::Task<> serve(Fd socket);

  async::Loop& loop_;
  Handler handler_;
  std::list<async::Watch> listeners_;
  std::list<async::Stream> connections_;
  async::Event connection_ended_;
  bool is_closing_ = false;
};

}  // namespace dsec::http
