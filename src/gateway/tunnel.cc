#include "async/pump.h"
#include "gateway/relay.h"

namespace dsec::gateway {
namespace {

using async::Task;

constexpr std::chrono::seconds kDrainPatience(30);  // For what a side sent before it went.

class Tunnel {
 public:
  Tunnel(async::Stream& client, async::Stream& node) : streams_{&client, &node} {}

  Task<> run(async::Loop& loop, std::string_view from_client, std::string_view from_node) {
    for (async::Stream* const stream : streams_) {
      stream->reset_on_close(true);  // So that a gateway that is killed doesn't fake an orderly end.
      stream->on_hangup([this, stream] { note_gone(*stream); });
    }
    loop.spawn(carry(0, from_client));
    loop.spawn(carry(1, from_node));
    while (!is_drained_[0] || !is_drained_[1]) {
      for (size_t side = 0; side < 2; ++side) {
        if (is_gone_[side] && is_drained_[side] && streams_[side]->is_broken()) abort();
      }
      changed_.clear();
      const bool in_time =
          co_await changed_.wait(is_gone_[0] || is_gone_[1] ? kDrainPatience : async::kForever);
      if (!in_time) abort();
    }
    const bool is_broken = streams_[0]->is_broken() || streams_[1]->is_broken();
    for (async::Stream* const stream : streams_) {
      stream->on_hangup(nullptr);
      is_broken ? stream->abort() : stream->reset_on_close(false);
    }
  }

  void abort() {
    for (async::Stream* const stream : streams_) stream->abort();
  }

 private:
  // Before it has been told of the other's end, a side can have gone only by a reset.
  void note_gone(async::Stream& stream) {
    const size_t side = &stream == streams_[0] ? 0 : 1;
    if (is_told_[side]) return;
    is_gone_[side] = true;
    if (is_drained_[side]) abort();
    changed_.set();
  }

  Task<> carry(size_t side, std::string_view first) {
    async::Stream& from = *streams_[side];
    async::Stream& to = *streams_[1 - side];
    try {
      async::Pump pump(from, to);
      const bool is_delivered = co_await pump.run(first);
      if (!is_delivered) {
        is_gone_[1 - side] = true;
      } else if (from.is_broken() || is_gone_[side]) {
        abort();
      } else {
        is_told_[1 - side] = true;
        co_await to.finish_writing();
      }
    } catch (const std::exception&) {
      abort();
    }
    is_drained_[side] = true;
    changed_.set();
  }

  std::array<async::Stream*, 2> streams_;
  std::array<bool, 2> is_drained_{};  // No more is read from it.
  std::array<bool, 2> is_gone_{};     // It takes no more, but what it sent can still be read.
  std::array<bool, 2> is_told_{};
  async::Event changed_;
};

}  // namespace

Task<> join(async::Loop& loop, async::Cancellation& hangup, async::Stream& client,
            std::string_view from_client, async::Stream& node, std::string_view from_node) {
  Tunnel tunnel(client, node);
  const async::Cancellation::Hook hook(hangup, [&tunnel] { tunnel.abort(); });
  co_await tunnel.run(loop, from_client, from_node);
}

}  // namespace dsec::gateway
