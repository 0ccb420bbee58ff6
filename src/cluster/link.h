#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>

#include "async/stream.h"
#include "async/turnstile.h"
#include "cluster/member.h"

// The way to a node: HTTP/1.1 over mutual TLS, with a connection for each call in progress. So back-pressure
// and cancelling come from the socket, as they do for a client of the node itself.
namespace dsec::cluster {

struct LinkFailure : Error {
  LinkFailure(const std::string& message, bool is_sent, bool has_tls_objected)
      : Error(Code::unavailable, message), was_sent(is_sent), is_distrust(has_tls_objected) {}

  bool was_sent;
  bool is_distrust;
};

class Links;
struct LinkConnection;

class Link {
 public:
  Link(Links& all, const Member& member);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  const std::string& node() const { return node_; }

  void cut();  // Ends all its calls and connections.

  bool is_silent = false;  // Then only a probe tries it, and other calls fail at once.

 private:
  friend class Call;
  friend class Links;

  std::unique_ptr<LinkConnection> take_idle();
  void keep_idle(std::unique_ptr<LinkConnection> connection);
  void close_idle(async::Clock::time_point if_since);

  Links& all_;
  std::string node_;
  std::string address_;
  uint16_t port_;
  std::string place_;
  std::list<std::unique_ptr<LinkConnection>> idle_;  // The longest idle first.
  std::set<LinkConnection*> busy_;
  async::Turnstile handshakes_{2};  // Most of a burst then gets a connection that has come free.
};

// It lives on the loop's thread, and must outlive its links.
class Links {
 public:
  // Past `most` connections, none is kept for a later call.
  Links(async::Loop& loop, const async::TlsContext& tls, size_t most) : loop_(loop), tls_(tls), most_(most) {}

  std::shared_ptr<Link> to(const Member& member);

  async::Task<> close_idle_ones();  // Until stop().
  void stop();                      // Cuts them all, for good.

 private:
  friend class Call;
  friend class Link;

  void make_room();

  async::Loop& loop_;
  const async::TlsContext& tls_;
  size_t most_;
  size_t connections_ = 0;
  async::Turnstile handshakes_{
      8};  // Each costs as much as many calls, and polls must get through beside them.
  async::Event is_stopped_;
  std::map<std::string, std::shared_ptr<Link>> links_;
};

// One request and its response. One task may send while another reads. Failures are LinkFailure.
class Call {
 public:
  explicit Call(std::shared_ptr<Link> link);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();  // Unless it is whole, the node sees a hang-up.

  async::Task<> connect(bool is_probe = false);

  // False once the node takes no more. Its response may still say why.
  async::Task<bool> send(std::string_view first, std::string_view second = {}, std::string_view third = {});
  void note_all_sent() { is_all_sent_ = true; }

  async::Task<int> read_status(bool is_for_head, async::Duration patience = async::kForever);
  std::string_view header(std::string_view name) const;
  std::optional<uint64_t> body_size() const;

  async::Task<size_t> read_body(std::span<char> buffer, async::Duration patience = async::kForever);
  async::Task<std::string> read_whole_body(async::Duration patience = async::kForever);
  bool is_read() const;

  async::Stream& switch_protocol(std::string& read_beyond);  // After status 101.

  void abort();

 private:
  struct Response;

  LinkFailure failure(std::string_view what) const;
  async::Task<> receive(async::Duration patience);
  size_t parse(std::span<char> room);

  std::shared_ptr<Link> link_;
  std::unique_ptr<LinkConnection> connection_;
  std::unique_ptr<Response> response_;
  bool has_sent_ = false;
  bool is_all_sent_ = false;
  bool is_aborted_ = false;
};

// Non-blocking, to a numeric address. Empty on failure, with errno set.
Fd begin_connecting(const std::string& address, uint16_t port);

}  // namespace dsec::cluster
