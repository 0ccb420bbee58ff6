#pragma once

#include <functional>

#include "base/fd.h"
#include "tree/entry.h"
#include "trunk/messages.h"
#include "wire/frame.h"

namespace dsec::backend {

// A blocking call to a VM's keeper, or through it to the guest's init.
class GuestCall {
 public:
  GuestCall(Fd socket, wire::Type type, std::string_view payload = {});

  int fd() const { return socket_.get(); }
  void send(wire::Type type, std::string_view payload = {}) const;
  void send_encoded(std::string_view frames) const;
  wire::Frame receive() const;  // Throws a `failure`, and Code::sandbox_lost at the end.

 private:
  Fd socket_;
};

// What the images have in a directory. Only a full VM must be told.
using Knowledge = std::function<std::vector<trunk::Known>(const std::string& directory)>;

// Feeds the guest's answer to read_changes to `sink`. Root in a guest can forge that, so the sink sees only
// what a walk of some tree could have sent, and at most so many bytes.
void receive_changes(const GuestCall& call, tree::Sink& sink, uint64_t most_bytes, const Knowledge& known_in);

}  // namespace dsec::backend
