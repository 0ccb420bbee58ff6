// What one end of a VM's serial line reads. Root in the guest can write anything there.

#include "trunk/trunk.h"

#include "base/sockets.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using trunk::Signal;
using trunk::Trunk;

// One end, with a call of each kind if it is the host's.
class End final : Trunk::Owner {
 public:
  explicit End(Trunk::Side side) : trunk_(side, *this) {
    std::tie(line_, far_end_) = make_stream_pair();
    set_nonblocking(line_.get(), true);
    trunk_.set_line(line_.get());
    if (side == Trunk::Side::guest) return;
    for (const wire::Type type : {wire::Type::run, wire::Type::connect}) trunk_.carry(open_call(type), type);
  }

  // False if it found that garbled.
  bool hear(std::string_view bytes, size_t piece) {
    return succeeds({Code::sandbox_crashed}, [&] {
      for (size_t at = 0; at < bytes.size(); at += piece) {
        write_all(far_end_.get(), bytes.substr(at, piece));
        turn();
      }
    });
  }

  // Its signals, and what each call has been given.
  std::vector<std::string> heard() {
    std::vector<std::string> all{signals_};
    for (const Fd& call : calls_) all.push_back(waiting_in(call.get()));
    return all;
  }

  std::string say() {
    trunk_.send(Signal::hello, std::string(trunk::kHelloBytes, 'n'));
    for (const Fd& call : calls_) write_all(call.get(), "some output");
    turn();
    calls_.clear();
    turn();
    return waiting_in(far_end_.get());
  }

 private:
  void turn() {
    Polls polls;
    trunk_.watch(polls);
    polls.wait(std::chrono::seconds(0));
    trunk_.advance(polls);
  }

  void take(Signal signal, std::string_view payload) override {
    signals_.append(1, static_cast<char>(signal)).append(payload);
  }

  Fd open_call(wire::Type /*type*/) override {
    auto [ours, theirs] = make_stream_pair();
    set_nonblocking(ours.get(), true);
    calls_.push_back(std::move(theirs));
    return std::move(ours);
  }

  Fd swap_for_connection(int /*call*/) override { return open_call(wire::Type::connect); }

  Trunk trunk_;
  Fd line_;
  Fd far_end_;
  std::vector<Fd> calls_;
  std::string signals_;
};

bool examine_at(Trunk::Side side, std::string_view input) {
  End whole(side);
  End in_pieces(side);
  const bool makes_sense = whole.hear(input, input.size());
  // Where the line's reads fall changes nothing.
  REQUIRE(in_pieces.hear(input, 1 + input.size() % 64) == makes_sense);
  REQUIRE(in_pieces.heard() == whole.heard());
  return makes_sense;
}

}  // namespace

bool examine(std::string_view input) {
  const bool at_host = examine_at(Trunk::Side::host, input);
  return examine_at(Trunk::Side::guest, input) || at_host;
}

std::vector<std::string> seeds() {
  const std::string from_host = End(Trunk::Side::host).say();
  constexpr size_t kOpenings = 2 * 13;  // Without which it could as well be a guest's.
  return {from_host, from_host.substr(kOpenings)};
}

}  // namespace dsec::fuzz
