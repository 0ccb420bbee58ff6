#include "node/cold_stacks.h"

#include "async/event.h"
#include "base/text.h"
#include "node/services.h"
#include "oci/names.h"

namespace dsec::node {

using async::Task;

// A try that began before a pull ended may still miss the base.
constexpr int kMostPulls = 2;

struct ColdStacks::Outcome {
  async::Event over;
  std::shared_ptr<const image::Stack> stack;
  std::optional<Error> error;
  bool lacks_only_base = false;
};

Task<std::shared_ptr<const image::Stack>> ColdStacks::get(const WantedImages& wanted,
                                                          async::Cancellation& cancellation) {
  const auto outcome = std::make_shared<Outcome>();
  const auto want = wanted_.insert(wanted.references);
  services_.loop.spawn(gather(wanted, outcome));
  const async::Cancellation::Hook hook(cancellation, [&] { outcome->over.set(); });
  co_await outcome->over.wait();
  wanted_.erase(want);
  if (outcome->error) throw Error(*outcome->error);
  co_return outcome->stack;
}

Task<> ColdStacks::gather(WantedImages wanted, std::shared_ptr<Outcome> outcome) {
  const References& references = wanted.references;
  try {
    std::shared_ptr<Outcome> tried = co_await try_stacking(references);
    for (int pulls = 0; tried->lacks_only_base && wanted.puller && pulls < kMostPulls; ++pulls) {
      co_await pull_base(references.front(), *wanted.puller);
      tried = co_await try_stacking(references);
    }
    outcome->stack = tried->stack;
    outcome->error = tried->error;
  } catch (const std::exception&) {
    outcome->error = current_error();
  }
  outcome->over.set();
}

Task<std::shared_ptr<ColdStacks::Outcome>> ColdStacks::try_stacking(const References& references) {
  if (const auto found = tries_.find(references); found != tries_.end()) {
    const std::shared_ptr<Outcome> shared = found->second;
    co_await shared->over.wait();
    co_return shared;
  }
  const auto outcome = tries_[references] = std::make_shared<Outcome>();
  const std::function<void()> work = [&, stopping = services_.stopping.get_token()] {
    if (stopping.stop_requested()) throw Error(Code::unavailable, "the node is stopping");
    try {
      outcome->stack = services_.images.stack(references);
    } catch (const Error& error) {
      if (error.code() != Code::image_not_found ||
          !oci::locate(references.front(), services_.registries.default_registry))
        throw;
      for (size_t i = 1; i < references.size(); ++i) services_.images.find(references[i]);
      outcome->lacks_only_base = true;
      throw;
    }
  };
  try {
    Lane& lane = services_.images.nearness(references) == image::Nearness::far ? far_ : confirmations_;
    const async::Turnstile::Place place = co_await lane.turns.enter();
    // Or the tries of a burst that timed out would each wait for an absent store, ahead of the next burst's.
    if (wanted_.contains(references)) co_await lane.threads.run(work);
  } catch (const std::exception&) {
    outcome->error = current_error();
  }
  tries_.erase(references);
  outcome->over.set();
  co_return outcome;
}

Task<> ColdStacks::pull_base(const std::string& base, const image::Maker& maker) {
  try {
    co_await services_.pulls.pull_missing(base, maker);
  } catch (const Error& error) {
    throw as_failure_to_find(error, base);
  }
}

}  // namespace dsec::node
