#pragma once

#include <list>

#include "async/event.h"
#include "http/connection.h"

namespace dsec::http {

class Server {
 public:
  Server(async::Loop& loop, Handler handler, const Limits& limits)
      : loop_(loop), service_{std::move(handler), limits} {}

  // From a listening, non-blocking socket. It and `tls`, which may be null, must outlive the server.
  void take_local_clients(int socket);
  void take_remote_clients(int socket, const async::TlsContext* tls);

  // Takes no more connections, and hangs up on the rest. The second also waits until their handlers are over.
  void hang_up();
  async::Task<> close();

 private:
  struct Listener {
    Listener(async::Loop& loop, int fd) : socket(fd), watch(loop, fd) {}
    int socket;
    async::Watch watch;
    bool is_remote = false;
    const async::TlsContext* tls = nullptr;
  };
  struct Client : Connection {
    Client(async::Loop& loop, int fd) : Connection(loop, Fd(fd)), socket(fd) {}
    int socket;
  };

  async::Task<> accept_from(Listener& listener);
  async::Task<> make_room_for_stranger();
  void admit(int socket, const Listener& listener);
  async::Task<> serve(std::list<Client>::iterator client);
  async::Task<> drop_vanished_clients();

  async::Loop& loop_;
  Service service_;
  std::list<Listener> listeners_;
  std::list<Client> clients_;
  std::list<Client*> strangers_;  // Oldest first.
  async::Event stranger_left_;
  async::Event client_left_;
  async::Event closing_;
  bool has_remote_listener_ = false;
  bool is_full_ = false;
};

}  // namespace dsec::http
