#include "fncall/turns.h"

namespace dsec::fncall {

struct Turns::Waiter {
  async::Event decided;
  std::unique_ptr<Turn> turn;
};

Turns::Turn::Turn(Turns& turns) : turns_(turns) {
  ++turns_.on_cores_;
  ++turns_.under_way_;
}

Turns::Turn::~Turn() {
  --turns_.under_way_;
  note_resting(true);
}

void Turns::Turn::note_resting(bool is_resting) {
  if (has_core_) --turns_.on_cores_;
  has_core_ = !is_resting;
  if (has_core_) ++turns_.on_cores_;
  turns_.let_in();
}

async::Task<std::unique_ptr<Turns::Turn>> Turns::take(const std::string& job,
                                                      async::Cancellation& cancellation) {
  Waiter waiter;
  const auto place = queue_.push(job, &waiter);
  const async::Cancellation::Hook hook(cancellation, [&] {
    if (!waiter.decided.is_set()) queue_.erase(job, place);
    waiter.decided.set();
  });
  let_in();
  co_await waiter.decided.wait();
  co_return std::move(waiter.turn);
}

void Turns::let_in() {
  while (!queue_.empty() && on_cores_ < cores_ && under_way_ < most_at_once()) {
    Waiter& waiter = *queue_.pop();
    waiter.turn = std::make_unique<Turn>(*this);
    waiter.decided.set();
  }
}

}  // namespace dsec::fncall
