#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/polls.h"
#include "trunk/messages.h"
#include "wire/frame.h"

namespace dsec::trunk {

// Carries many connections over the one serial line between a VM's keeper and its guest. Each has credit of
// its own, so one that stalls holds up no other, and the other end can make this one hold only so much.
class Trunk {
 public:
  class Owner {
   public:
    virtual void take(Signal signal, std::string_view payload) = 0;  // One that is of no stream.

    // In the guest: a non-blocking socket for a new call. If it is empty, the call ends.
    virtual Fd open_call(wire::Type /*type*/) { return {}; }

    // On the host: gives the caller one end of a new connection, and returns the other.
    virtual Fd swap_for_connection(int /*call*/) { return {}; }

   protected:
    ~Owner() = default;
  };

  enum class Side { host, guest };
  static constexpr size_t kWindowBytes = 256 * kKiB;

  Trunk(Side side, Owner& owner) : side_(side), owner_(owner) {}

  void set_line(int line);  // Non-blocking, or -1. It must stay open.
  void carry(Fd call, wire::Type type, bool is_brief = true);
  void send(Signal signal, std::string_view payload = {}) { queue(signal, 0, payload); }

  // What has been sent so far goes out, and no more until speak(). That says its `first` before all else.
  void fall_silent() { sayable_ = std::min(sayable_, outgoing_.size()); }
  void speak();
  void speak(Signal first, std::string_view payload);

  // Passes over all that comes before a hello or welcome.
  void seek(Signal greeting) { sought_ = greeting; }

  void close_calls();  // And tells the other end.
  void forget_calls();

  void watch(Polls& polls) const;
  void advance(const Polls& polls);  // Throws Code::sandbox_crashed if the other end makes no sense.

  // These leave the calls as they are.
  void watch_line(Polls& polls) const;
  void advance_line(const Polls& polls);

  size_t calls() const { return streams_.size(); }
  bool carries_brief_call() const;

  // Both only grow: what the guest must act on, and what its agent has said.
  uint64_t demands() const { return demands_; }
  uint64_t replies() const { return replies_; }

 private:
  struct Stream {
    Fd socket;
    wire::Type type;
    bool is_brief = false;
    bool is_tcp = false;
    std::string undelivered;
    size_t credit = kWindowBytes;  // That the other end has given.
    size_t owed = 0;               // Credit for what has been delivered.
    bool has_read_all = false;
    bool is_broken = false;  // A write has failed.
    bool has_all = false;    // The other end has finished.
    bool has_passed_end_on = false;
    bool is_closed = false;  // At the other end.
  };

  void queue(Signal signal, uint32_t stream, std::string_view payload = {});
  void flush();
  bool find_sought(std::string_view& bytes);
  void receive();
  void take(Signal signal, uint32_t id, std::string_view payload);
  bool may_read(const Stream& stream) const;

  // These are false once the stream is over.
  bool take(Signal signal, Stream& stream, std::string_view payload);
  bool deliver(uint32_t id, Stream& stream);
  bool collect(uint32_t id, Stream& stream, short events);
  bool end(uint32_t id, Stream& stream, bool is_orderly);

  Side side_;
  Owner& owner_;
  int line_ = -1;
  std::string incoming_;
  std::optional<Signal> sought_;
  std::string outgoing_;
  size_t sayable_ = SIZE_MAX;
  std::map<uint32_t, Stream> streams_;
  uint32_t last_id_ = 0;
  uint64_t demands_ = 0;
  uint64_t replies_ = 0;
};

}  // namespace dsec::trunk
