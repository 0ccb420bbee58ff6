#include "fncall/call.h"

#include <fmt/format.h>

#include "node/layer_blame.h"
#include "node/needs.h"

namespace dsec::fncall {
namespace {

constexpr uint64_t kMostHeldBytes = 2 * kGiB;
constexpr int kMostTries = 3;

async::Task<> note_resting(Turns::Turn& turn, bool is_resting) {
  turn.note_resting(is_resting);
  co_return;
}

}  // namespace

Call::Call(Service& service, CallSpec spec, Listener& listener)
    : service_(service),
      services_(service.services_),
      spec_(std::move(spec)),
      plan_(service.settings_, spec_),
      listener_(listener),
      job_(spec_.owner.queue_for(spec_.job)),
      top_(iam::top_of(spec_.owner.project)) {
  if (plan_.gpu()) services_.gpus.require_any();
  ++service_.loads_[top_].calls;
}

Call::~Call() {
  hold(0);
  if (--service_.loads_[top_].calls == 0) service_.loads_.erase(top_);
}

async::Task<> Call::run() {
  throw_if_given_up();
  hold_inputs();
  if (service_.held_bytes_ > kMostHeldBytes)
    throw Error(Code::overloaded, "the calls in progress already hold 2 GiB of code, files and input");
  // Calls may wait long for a quota, and must not leave other projects with no place.
  if (const Service::Load& load = service_.loads_.at(top_);
      !top_.empty() && (load.bytes > kMostHeldBytes / 4 * 3 || load.calls > kMostCalls / 4 * 3))
    throw Error(Code::overloaded,
                "this project's calls in progress already take three quarters of the node's room for calls");
  std::optional<async::Alarm> deadline;
  if (spec_.deadline) {
    deadline.emplace(services_.loop, *spec_.deadline, [this] {
      give_up({Code::deadline_exceeded, "the node was too busy to finish the call in time"});
    });
  }
  Strand& first = strands_.emplace_back();
  limit_wait(first, spec_.cases.empty() ? 0 : spec_.cases.front().timeout);
  co_await find_image(first);
  if (plan_.compiles()) {
    const bool has_program = co_await compile(first);
    if (!has_program) co_return;
  }

  const size_t count = std::clamp<size_t>(spec_.cases.size(), 1, 2 * service_.cores_);
  busy_strands_ = count;
  while (strands_.size() < count) services_.loop.spawn(run_cases(strands_.emplace_back()));
  co_await run_cases(first);
  co_await is_over_.wait();
  throw_if_given_up();
}

async::Task<> Call::find_image(Strand& strand) {
  // The images of the node's languages are the root's, and serve every project.
  const node::WantedImages wanted =
      spec_.images.value_or(node::WantedImages{{plan_.image()}, image::Maker()});
  const std::vector<std::string>& names = wanted.references;
  try {
    if (services_.images.nearness(names) == image::Nearness::at_hand) {
      std::shared_ptr<const image::Stack> found;  // The loop may look at `images_` meanwhile.
      co_await services_.lookups.run([&] { found = services_.images.stack(names); });
      images_ = std::move(found);
    } else {
      images_ = co_await services_.cold_stacks.get(wanted, strand.cancellation);
    }
  } catch (const Error& error) {
    if (spec_.image || plan_.image() != Settings().image) throw;
    throw error.within("build FnCall's image from its recipe, in deploy/fncall or /usr/share/dsec/fncall");
  }
  throw_if_given_up();
}

// A call with one case keeps its turn, so that its build is not made in vain.
async::Task<bool> Call::compile(Strand& strand) {
  co_await take_turn(strand, service_.turns_);
  Plan::Step step = plan_.compile(images_);
  Result result = co_await execute(strand, std::move(step));
  const bool has_program = result.ran.exit.exit_code == 0;
  plan_.files = std::move(result.ran.built);
  hold_inputs();
  if (!has_program || spec_.cases.size() != 1 || plan_.gpu()) strand.turn.reset();
  async::Task<> telling = listener_.compiled(std::move(result));
  co_await std::move(telling);
  co_return has_program;
}

async::Task<> Call::run_cases(Strand& strand) {
  try {
    while (next_case_ < spec_.cases.size()) {
      const size_t index = next_case_++;
      Result result = co_await run_case(strand, spec_.cases[index]);
      strand.turn.reset();
      const async::Turnstile::Place place = co_await listeners_turn_.enter();
      throw_if_given_up();
      async::Task<> telling = listener_.ran(index, std::move(result));
      co_await std::move(telling);
    }
  } catch (const std::exception&) {
    give_up(current_error());
  }
  strand.turn.reset();
  if (--busy_strands_ == 0) is_over_.set();
}

async::Task<Result> Call::run_case(Strand& strand, const Case& one) {
  throw_if_given_up();
  if (!strand.turn) {
    if (!strand.wait_limit) limit_wait(strand, one.timeout);
    co_await take_turn(strand, !plan_.gpu()                       ? service_.turns_
                               : plan_.gpu() == gpu::Mode::shared ? service_.sharers_turns_
                                                                  : service_.exclusive_turns_);
  }
  Plan::Step step = plan_.run(images_, one);
  co_return co_await execute(strand, std::move(step));
}

async::Task<> Call::take_turn(Strand& strand, Turns& turns) {
  strand.turn = co_await turns.take(job_, strand.cancellation);
  throw_if_given_up();
}

// A call is short, so it waits for room where a sandbox would be refused. Meanwhile it holds no turn.
async::Task<iam::Ledger::Charge> Call::take_quota(Strand& strand, Plan::Step& step) {
  iam::Ledger& ledger = services_.iam.ledger();
  node::bound_cores(step.run.limits.cpu_cores, spec_.owner, ledger);
  const iam::Ledger::Account account{spec_.owner, spec_.job};
  const iam::Amounts need = node::need_of(step.run.limits, step.gpu, services_.gpus.sharers());
  iam::Ledger::Charge charge = ledger.try_charge(account, need);
  if (charge) co_return charge;
  Turns& turns = std::exchange(strand.turn, nullptr)->turns();
  if (!strand.wait_limit) limit_wait(strand, step.run.timeout);
  strand.awaited_room = need;
  charge = co_await ledger.await_room(account, need, strand.cancellation);
  strand.awaited_room.reset();
  throw_if_given_up();
  co_await take_turn(strand, turns);
  co_return charge;
}

// A program leaves nothing behind, so one whose lane has died can simply run again.
async::Task<Result> Call::execute(Strand& strand, Plan::Step step) {
  const iam::Ledger::Charge charge = co_await take_quota(strand, step);
  step.run.files = &plan_.files;
  if (!step.gpu) {
    step.run.on_rest = [&](bool is_resting) {
      services_.loop.block_on(note_resting(*strand.turn, is_resting));
    };
  }
  for (int tries = 1;; ++tries) {
    try {
      co_return co_await execute_once(strand, step);
    } catch (const Error& error) {
      throw_if_given_up();
      if ((error.code() != Code::internal && error.code() != Code::sandbox_lost) || tries == kMostTries)
        throw;
    }
    limit_wait(strand, step.run.timeout);
    // What has killed two may have killed all.
    if (tries > 1) co_await service_.pools_.drain(images_->images.front().digest);
  }
}

async::Task<node::Gpus::Lease> Call::take_gpu(Strand& strand, Plan::Step& step) {
  if (!step.gpu) co_return nullptr;
  node::Gpus::Lease gpu =
      co_await services_.gpus.acquire(*step.gpu, node::Gpus::Holder::call, strand.cancellation);
  throw_if_given_up();
  step.run.limits.gpu = gpu.get();
  for (const auto& [name, value] : gpu->env) step.run.program.env[name] = value;
  co_return gpu;
}

async::Task<Result> Call::execute_once(Strand& strand, Plan::Step& step) {
  const Pools::Loan berth = co_await service_.pools_.borrow(step.lane, strand.cancellation);
  throw_if_given_up();
  const node::Gpus::Lease gpu = co_await take_gpu(strand, step);
  // Like graders, calls end rollouts: only a lack of memory holds them, and one may always run.
  services_.monitor.wake();
  const auto pass =
      co_await services_.admission.enter(job_, step.run.limits.memory_bytes, true, strand.cancellation);
  throw_if_given_up();
  pass->note_started();
  strand.wait_limit.reset();

  const node::LayerBlame layers(berth->lane->reliance(), false);
  const auto began = async::Clock::now();
  const async::Cancellation::Hook hook(strand.cancellation, [&] { berth->lane->interrupt(false); });
  Result result{.was_warm = berth->is_warm, .gpu = gpu ? std::optional(gpu->name) : std::nullopt};
  std::optional<Error> failure;
  ++service_.counts_.running;
  try {
    co_await berth->thread.run([&] { result.ran = berth->lane->run(step.run); });
  } catch (const std::exception&) {
    failure = current_error();
  }
  --service_.counts_.running;
  if (layers.are_lost()) berth->is_retired = true;
  if (failure) {
    layers.check(*failure, began);
    throw Error(*failure);
  }
  layers.check(result.ran.exit);
  co_return result;
}

void Call::limit_wait(Strand& strand, double timeout) {
  const auto time = spec_.deadline ? *spec_.deadline - async::from_seconds(timeout)
                                   : async::Clock::now() + async::from_seconds(spec_.queue_timeout);
  strand.wait_limit.emplace(services_.loop, time, [this, &strand] {
    const auto refusal = strand.awaited_room
                             ? services_.iam.ledger().find_refusal(spec_.owner, *strand.awaited_room)
                             : std::nullopt;
    if (refusal)
      return give_up(spec_.deadline ? Error(Code::deadline_exceeded, refusal->what())
                                    : refusal->within("after queue_timeout"));
    const char* const lack = !images_ ? "not got the image" : plan_.gpu() ? "no free GPU" : "no room";
    if (spec_.deadline)
      return give_up({Code::deadline_exceeded, fmt::format("the node had {} in time", lack)});
    give_up({Code::overloaded,
             fmt::format("the node had {} within queue_timeout, {} s", lack, spec_.queue_timeout)});
  });
}

void Call::give_up(const Error& why) {
  if (!failure_) failure_ = why;
  for (Strand& strand : strands_) strand.cancellation.request();
}

void Call::throw_if_given_up() const {
  if (failure_) throw Error(*failure_);
}

void Call::hold_inputs() {
  uint64_t bytes = 0;
  for (const backend::WorkFile& file : plan_.files) bytes += sizeof file + file.bytes.size();
  for (const Case& one : spec_.cases) bytes += sizeof one + one.input.size();
  hold(bytes);
}

void Call::hold(uint64_t bytes) {
  const uint64_t more = bytes - std::exchange(held_bytes_, bytes);
  service_.held_bytes_ += more;
  service_.loads_[top_].bytes += more;
}

}  // namespace dsec::fncall
