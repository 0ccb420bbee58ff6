#include "fncall/call.h"

#include <fmt/format.h>

#include "node/layer_blame.h"

namespace dsec::fncall {
namespace {

constexpr uint64_t kMostHeldBytes = 2 * kGiB;
constexpr int kMostTries = 3;

async::Task<> release_core(Turns::Turn& turn) {
  turn.give_up_core();
  co_return;
}

}  // namespace

Call::Call(Service& service, CallSpec spec, Listener& listener)
    : service_(service),
      services_(service.services_),
      spec_(std::move(spec)),
      plan_(service.settings_, spec_),
      listener_(listener),
      job_(spec_.job.value_or("")) {
  if (plan_.gpu()) services_.gpus.require_any();
}

async::Task<> Call::run() {
  throw_if_given_up();
  hold_inputs();
  if (service_.held_bytes_ > kMostHeldBytes)
    throw Error(Code::overloaded, "the calls in progress already hold 2 GiB of code, files and input");
  std::optional<async::Alarm> deadline;
  if (spec_.deadline) {
    deadline.emplace(services_.loop, *spec_.deadline, [this] {
      give_up_as_late({Code::deadline_exceeded, "the node was too busy to finish the call in time"});
    });
  }
  Strand& first = strands_.emplace_back();
  const double first_case = spec_.cases.empty() ? 0 : spec_.cases.front().timeout;
  limit_wait(first, first_case + (plan_.compiles() ? spec_.compile_timeout : 0));
  co_await find_image(first);
  if (plan_.compiles()) {
    const bool has_program = co_await compile(first);
    if (!has_program) co_return;
  }

  busy_strands_ = std::clamp<size_t>(spec_.cases.size(), 1, 2 * service_.cores_);
  while (strands_.size() < busy_strands_) services_.loop.spawn(run_cases(strands_.emplace_back()));
  co_await run_cases(first);
  co_await is_over_.wait();
  throw_if_given_up();
}

async::Task<> Call::find_image(Strand& strand) {
  const std::vector<std::string> names{plan_.image()};
  try {
    if (services_.images.nearness(names) == image::Nearness::at_hand) {
      co_await services_.lookups.run([&] { images_ = services_.images.stack(names); });
    } else {
      images_ = co_await services_.cold_stacks.get(names, strand.cancellation);
    }
  } catch (const Error& error) {
    if (spec_.image || plan_.image() != Settings().image) throw;
    throw error.within("build FnCall's image from its recipe, in deploy/fncall or /usr/share/dsec/fncall");
  }
  throw_if_given_up();
}

// The first case keeps its turn, so that no build waits in the queue for its run.
async::Task<bool> Call::compile(Strand& strand) {
  co_await take_turn(strand);
  Plan::Step step = plan_.compile(images_);
  Result result = co_await execute(strand, std::move(step));
  const bool has_program = result.ran.exit.exit_code == 0;
  plan_.files = std::move(result.ran.built);
  hold_inputs();
  if (!has_program || spec_.cases.size() != 1) strand.turn.reset();  // A batch's listener may take long.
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

// A run on a GPU takes no turn, or the device would stand idle while it waits for one.
async::Task<Result> Call::run_case(Strand& strand, const Case& one) {
  throw_if_given_up();
  if (!strand.wait_limit) limit_wait(strand, one.timeout);
  Plan::Step step = plan_.run(images_, one);
  node::Gpus::Lease gpu;
  if (const auto mode = plan_.gpu()) {
    strand.turn.reset();
    gpu = co_await services_.gpus.acquire(*mode, node::Gpus::Holder::call, strand.cancellation);
    throw_if_given_up();
    step.run.limits.gpu = gpu.get();
    for (const auto& [name, value] : gpu->env) step.run.program.env[name] = value;
  } else if (!strand.turn) {
    co_await take_turn(strand);
  }
  Result result = co_await execute(strand, std::move(step));
  if (gpu) result.gpu = gpu->name;
  co_return result;
}

async::Task<> Call::take_turn(Strand& strand) {
  strand.turn = co_await service_.turns_.take(job_, strand.cancellation);
  throw_if_given_up();
}

// A program leaves nothing behind, so one whose lane has died can simply run again.
async::Task<Result> Call::execute(Strand& strand, Plan::Step step) {
  step.run.files = &plan_.files;
  if (strand.turn) step.run.on_rest = [&] { services_.loop.block_on(release_core(*strand.turn)); };
  services_.monitor.wake();
  // Like graders, calls end rollouts: only a lack of memory holds them, and one may always run.
  const auto pass =
      co_await services_.admission.enter(job_, step.run.limits.memory_bytes, true, strand.cancellation);
  throw_if_given_up();
  pass->note_started();
  for (int tries = 1;; ++tries) {
    try {
      co_return co_await execute_once(strand, step);
    } catch (const Error& error) {
      throw_if_given_up();
      if ((error.code() != Code::internal && error.code() != Code::sandbox_lost) || tries == kMostTries)
        throw;
    }
    if (tries > 1)
      co_await service_.pools_.drain(
          images_->images.front().digest);  // What has killed two may have killed all.
  }
}

async::Task<Result> Call::execute_once(Strand& strand, const Plan::Step& step) {
  const Pools::Loan berth = co_await service_.pools_.borrow(step.lane, strand.cancellation);
  throw_if_given_up();
  strand.wait_limit.reset();
  const node::LayerBlame layers(berth->lane->reliance(), false);
  const auto began = async::Clock::now();
  const async::Cancellation::Hook hook(strand.cancellation, [&] { berth->lane->interrupt(false); });
  Result result{.was_warm = berth->is_warm};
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

void Call::limit_wait(Strand& strand, double seconds_to_come) {
  const auto time = spec_.deadline ? *spec_.deadline - async::from_seconds(seconds_to_come)
                                   : async::Clock::now() + async::from_seconds(spec_.queue_timeout);
  strand.wait_limit.emplace(services_.loop, time, [this] {
    give_up_as_late(
        spec_.deadline
            ? Error(Code::deadline_exceeded, "the node was too busy to start the program in time")
            : Error(Code::overloaded, fmt::format("the program did not start within queue_timeout, {} s",
                                                  spec_.queue_timeout)));
  });
}

void Call::give_up_as_late(const Error& why) {
  is_late_ = is_late_ || !failure_;
  give_up(why);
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

void Call::hold(uint64_t bytes) { service_.held_bytes_ += bytes - std::exchange(held_bytes_, bytes); }

}  // namespace dsec::fncall
