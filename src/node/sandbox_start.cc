// The part of Sandbox that starts it.

#include <spdlog/spdlog.h>

#include "node/agent_call.h"
#include "node/needs.h"
#include "node/sandbox.h"

namespace dsec::node {

using async::Task;

Task<> Sandbox::start() {
  const std::vector<std::string> images = record_.images.references;
  if (record_.spec.gpu) services_.gpus.require_any();
  std::shared_ptr<const image::Stack> fetched;  // Held, so that the start finds it at hand.
  if (!origin_.stack && services_.images.nearness(images) != image::Nearness::at_hand) {
    enter(Stage::images);
    fetched = co_await services_.cold_stacks.get(record_.images, ending_);
  }
  if (record_.spec.gpu && !gpu) {
    enter(Stage::gpu);
    gpu = co_await services_.gpus.acquire(gpu::parse_mode(*record_.spec.gpu), Gpus::Holder::sandbox, ending_);
  }
  if (gpu) record_.gpu_device = gpu->name;
  backend::Limits limits = record_.spec.limits();
  limits.gpu = gpu.get();
  // Before its admission, or others would queue behind the boot of a template.
  if (limits.has_own_kernel) {
    enter(Stage::template_);
    co_await services_.warm_ups.run([&] {
      if (is_wanted_)
        services_.backend.warm_up(origin_.stack ? origin_ : services_.backend.origin_of(images), limits);
    });
  }
  co_await wait_for_admission();
  const bool lacks_place = co_await isolate(limits);
  // Before its link, so that a guest whose move may yet fail reaches nobody.
  if (has_moved_in_ && !record_.end) co_await pausing_.freeze(instance_);
  if (record_.network.is_linked && !record_.end) {
    enter(Stage::network);
    const auto turn = co_await link.wait_for_turn();
    co_await link.apply(*instance_, record_, record_.network);
  }
  // A fork, or one that has moved, is as it was before, whatever it had done to its user or directory.
  const bool is_new = !record_.forked_from && !has_moved_in_;
  const bool needs_boot = is_new && record_.spec.computer;
  if (needs_boot || lacks_place) enter(Stage::boot);
  if (needs_boot && !record_.end) co_await await_boot();
  if (lacks_place && !record_.end) co_await prepare(false);
  enter(Stage::record);
  if (log_ && !has_moved_in_ && !record_.end) co_await log_creation();
  // The wait for its start is not part of its lifetime.
  if (record_.course.deadline && is_new) record_.course.deadline->at += unix_now() - record_.created_at;
  // The record comes last, or the next node could adopt a sandbox that is half made.
  if (!record_.is_transient && !has_moved_out_) co_await store_record();
  if (record_.end) throw error_of_ended(record_);
  state_ = State::running;
  record_.start.value().finish();
  services_.tally.note_start(record_);
}

// One that has been given up stays in the stage that was too slow.
void Sandbox::enter(Stage stage) {
  if (!record_.end) record_.start.value().enter(stage);
}

Task<> Sandbox::wait_for_admission() {
  const std::string job = record_.owner.queue_for(record_.spec.job);
  const uint64_t memory_limit = record_.spec.limits().memory_bytes;
  const async::Clock::time_point began = async::Clock::now();
  enter(Stage::queue);
  services_.monitor.wake();
  is_queued_ = true;
  pass_ = co_await services_.admission.enter(job, memory_limit, record_.is_grader(), ending_);
  is_queued_ = false;
  record_.start.value().note_hindrance(services_.admission.last_hindrance(began));
}

// True if it is new, and its user or its directory may be missing.
Task<bool> Sandbox::isolate(const backend::Limits& limits) {
  enter(Stage::isolation);
  Record made = record_;  // The loop goes on reading the other.
  std::shared_ptr<const backend::Instance> started;
  bool lacks_place = false;
  co_await services_.starts.run([&] {
    if (!is_wanted_) return;
    // By name, since a name may have moved to another image while this waited.
    started = services_.backend.start(
        made.id, origin_.stack ? origin_ : services_.backend.origin_of(made.images.references), limits);
    made.image_digests = started->image_digests();
    made.inherit(started->base_defaults());
    if (const backend::Computer* const computer = started->computer()) {
      made.hardware = computer->hardware();
      if (!has_moved_in_) made.started_by = computer->started_by();
    }
    const Setting setting = made.setting();
    lacks_place =
        !made.forked_from && !has_moved_in_ && made.has_agent() &&
        (setting.user != "root" || (setting.workdir != "/" && !started->has_directory(setting.workdir)));
  });
  if (pass_) pass_->note_started();
  record_.image_digests = made.image_digests;
  record_.hardware = made.hardware;
  record_.started_by = made.started_by;
  if (started) record_.inherit(started->base_defaults());
  if (!has_moved_in_) precedents = Precedents(record_.setting(), {});
  instance_ = std::move(started);
  if (instance_) origin_ = {};
  if (instance_) layers = LayerBlame(instance_->reliance(), false);
  if (charge && record_.hardware && !record_.end) charge->resize(need_of(record_, services_.gpus.sharers()));
  agent_level_ = wire::kLevel;
  co_return lacks_place;
}

Task<> Sandbox::store_record() {
  Record stored = record_;
  if (!stored.end) stored.start.value().finish();
  const std::vector<int64_t> hashes = has_moved_in_ ? precedents.hashes() : std::vector<int64_t>();
  co_await services_.record_writes.run([&] {
    services_.records.add(stored);
    if (!hashes.empty()) services_.records.add_precedents(stored.id, hashes);
  });
}

// On the loop, since it may take minutes, and must hold up no other start.
Task<> Sandbox::await_boot() {
  AgentCall call(services_.loop, *instance_);
  const async::Cancellation::Hook hook(ending_, [&] { call.cancel(); });
  co_await call.send(wire::Type::await_boot);
  const auto reply = co_await call.receive();
  if (record_.end) co_return;
  if (!reply) {
    const Error error = instance_->last_words().value_or(Error(Code::sandbox_lost, "its keeper has gone"));
    if (error.code() == Code::boot_failed) layers.check_since({});
    throw Error(error);
  }
  if (record_.spec.images().size() == 1 && !record_.is_grader()) co_return;
  try {
    co_await services_.tree_transfers.run([&] { instance_->computer()->lay_images(); });
  } catch (const Error&) {
    layers.check_since({});
    throw;
  }
}

Task<> Sandbox::prepare(bool even_if_there) {
  const Setting setting = record_.setting();
  const std::string request = wire::encode(
      wire::FileRequest{.path = setting.workdir, .user = setting.user, .hands_over = even_if_there});
  AgentCall call(services_.loop, *instance_);
  co_await call.send(wire::Type::prepare, request);
  const auto reply = co_await call.receive();
  layers.check_since({});
  if (!reply) throw Error(Code::internal, "the sandbox's agent did not answer");
  if (reply->type != wire::Type::failure) co_return;
  const Error error = wire::decode_failure(reply->payload);
  if (error.code() == Code::unknown_user)
    throw error.within(record_.spec.init_user ? "init_user" : "the base image's USER");
  throw error.within(record_.spec.workdir ? "workdir" : "the base image's WORKDIR");
}

Task<> Sandbox::log_creation() {
  const journal::Operation operation{
      .name = "create", .arguments = std::exchange(creation_arguments, {}), .at = record_.created_at};
  const journal::Outcome outcome{.duration = unix_now() - record_.created_at};
  try {
    co_await log_->add(operation, outcome);
  } catch (const Error& error) {
    spdlog::warn("the log of {} lacks its creation: {}", record_.id, error.what());
  }
}

}  // namespace dsec::node
