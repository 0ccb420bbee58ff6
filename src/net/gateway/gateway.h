#pragma once

#include "async/event.h"
#include "net/gateway/shared.h"
#include "net/protocol.h"

namespace dsec::net {

// Keeps the links, and gives what arrives from each to its flows. It lives on the loop's thread.
class Gateway {
 public:
  Gateway(async::Loop& loop, Filter& filter, const Site& site, size_t most_flows);

  // Until no node is connected and no link is left.
  async::Task<> serve();

  // What protocol.h describes. After begin_link() the caller wires it, or unlinks it.
  Reply greet(const Request& request, Fd lifeline, Fd data_dir);
  const Link& begin_link(const Request& request);
  void change(const Request& request);
  Reply report(const std::string& id);
  Reply unlink(const std::string& id);

 private:
  async::Task<> wait_for_node(Fd lifeline);
  async::Task<> read_from(int fd, bool (Gateway::*take_one)());
  bool take_events();
  bool take_connection();
  bool take_datagram();
  bool take_query();
  void take_event(const Filter::Event& event);
  void take_refusal(Link& link, const Ends& ends, const Filter::Event& event) const;
  void set_grants(Link& link, std::vector<Grant> grants);
  Address free_address();
  std::shared_ptr<Link> link_at(Address address) const;
  Link& link_of(const std::string& id) const;

  Filter& filter_;
  Shared shared_;
  std::map<Address, std::shared_ptr<Link>> by_address_;
  std::vector<Range> closed_;
  Range addresses_ = kSandboxAddresses;
  uint64_t addresses_given_ = 0;
  uint32_t last_index_ = 2;  // Above that of the inner ends.
  size_t nodes_ = 0;
  async::Event may_end_;
  std::string buffer_ = std::string(UINT16_MAX, '\0');
};

}  // namespace dsec::net
