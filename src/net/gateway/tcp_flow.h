#pragma once

#include <boost/beast/core/flat_buffer.hpp>

#include "async/event.h"
#include "async/stream.h"
#include "net/gateway/flow.h"

namespace dsec::net {

// The sandbox's SYN is held until the real server has answered, so connect() inside tells the truth.
class TcpFlow : public Flow {
 public:
  TcpFlow(Shared& shared, std::shared_ptr<Link> link, const Ends& ends, std::string_view syn)
      : Flow(shared, std::move(link), ends), syn_(syn) {}

  bool is_repeated_by(std::string_view syn) const { return sequence_of(syn) == sequence_of(syn_); }
  void take_client(Fd socket);

 private:
  async::Task<> carry() override;
  void turn_away(Unreachable why) override;
  void interrupt() override;

  bool looks_inside() const;
  async::Task<> dial();
  async::Task<> dial_node();
  async::Task<> open_tunnel();
  async::Task<bool> send_checked();
  async::Task<bool> send_tls(boost::beast::flat_buffer& received);
  async::Task<bool> send_http(boost::beast::flat_buffer& received);
  async::Task<bool> send_rest(const boost::beast::flat_buffer& received);
  async::Task<bool> has_switched();
  void begin_answers();
  async::Task<> pass_answers();

  std::string syn_;
  bool is_syn_answered_ = false;
  std::optional<async::Stream> client_;
  std::optional<async::Stream> server_;
  async::Watch* dialling_ = nullptr;
  async::Event has_client_;

  bool is_named_ = true;  // Until then nothing passes, either way.
  bool has_begun_answers_ = false;
  bool is_http_ = false;
  bool is_switched_ = false;
  async::Event has_answer_;
  async::Event answers_are_over_;
};

}  // namespace dsec::net
