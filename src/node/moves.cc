// The part of Node that sends sandboxes to other nodes of its store, and takes theirs in.

#include <fcntl.h>

#include "node/needs.h"
#include "node/node.h"
#include "node/parcel.h"

namespace dsec::node {
namespace {

using async::Task;

bool has_live_users(const Sandbox& sandbox) {
  return std::ranges::any_of(sandbox.users, [&](const auto& each) {
    const auto user = each.second.lock();
    return user && !user->record().end && user->peers.contains(sandbox.record().id);
  });
}

void require_no_stop(const std::stop_token& stopping) {
  if (stopping.stop_requested()) throw Error(Code::unavailable, "the node is stopping");
}

}  // namespace

std::optional<Error> Node::why_immovable(const Sandbox& sandbox) const {
  const Record& record = sandbox.record();
  const auto refusal = [&](Code code, const char* why) {
    return Error(code, "sandbox " + record.id + " can't be moved: " + why);
  };
  if (record.end) return refusal(Code::invalid_argument, "it has ended");
  if (!services_.images.is_shared()) return refusal(Code::unsupported, "its node has no shared store");
  if (record.is_transient) return refusal(Code::unsupported, "it is a grader, or a step of a build");
  if (!record.rollout.empty()) return refusal(Code::unsupported, "it belongs to a rollout");
  if (record.spec.gpu) return refusal(Code::unsupported, "it has a GPU");
  if (!record.spec.is_vm() && !record.spec.movable)
    return refusal(Code::unsupported,
                   "a container would lose its processes, and this was not made `movable`");
  if (record.hardware && record.hardware->display == "virtio_3d")
    return refusal(Code::unsupported, "QEMU can't save a guest that has 3D");
  if (record.network.names_a_sandbox())
    return refusal(Code::unsupported, "its network rules name another sandbox");
  if (has_live_users(sandbox)) return refusal(Code::unsupported, "another sandbox's network rules name it");
  if (sandbox.is_creating()) return refusal(Code::invalid_argument, "it is still being created");
  if (sandbox.has_calls() && !sandbox.is_paused())
    return refusal(Code::invalid_argument, "it has calls in progress; let them end, or pause it");
  return std::nullopt;
}

Task<boost::json::object> Node::save(const std::string& id, async::Cancellation& cancellation) {
  const auto sandbox = co_await require_live(id);
  if (const std::optional<Error> refusal = why_immovable(*sandbox)) throw Error(*refusal);
  co_await sandbox->freeze();
  const std::function<bool()> stands_still = sandbox->while_paused();
  Parcel parcel;
  parcel.origin = co_await sandbox->branch(cancellation);
  const std::shared_ptr<journal::Log> log = co_await services_.logs.find(id);
  parcel.log_bytes = co_await log->size();
  parcel.record = sandbox->record();
  parcel.past = {sandbox->precedents.hashes(), sandbox->timeouts, sandbox->cut_outputs};

  std::atomic<bool> has_caller = true;
  const async::Cancellation::Hook hook(cancellation, [&] { has_caller = false; });
  const WantCheck require_wanted = [&, stopping = services_.stopping.get_token()] {
    require_no_stop(stopping);
    if (!has_caller) throw async::client_hung_up();
    if (!stands_still())
      throw Error(Code::unavailable, "sandbox " + id + " was resumed or stopped while it was being saved");
  };
  boost::json::object manifest;
  co_await services_.moves.run([&] {
    Parcel held = std::move(parcel);  // Letting go of its files may block.
    if (held.log_bytes > 0) held.log = open_at(services_.logs.directory(), id, O_RDONLY);
    manifest = write_parcel(services_, held, require_wanted);
  });
  co_return manifest;
}

Task<SandboxInfo> Node::arrive(const boost::json::object& manifest, async::Cancellation& cancellation) {
  const std::string id = record_in(manifest).id;
  while (const auto earlier = find_live(id)) {
    if (!earlier->record().end) throw Error(Code::already_exists, "this node has sandbox " + id + " already");
    co_await earlier->wait_until_gone();
    co_await async::yield();
  }
  std::atomic<bool> is_wanted = true;
  if (!arriving_.emplace(id, &is_wanted).second)
    throw Error(Code::already_exists, "sandbox " + id + " is already on its way to this node");
  std::shared_ptr<Sandbox> sandbox;
  const async::Cancellation::Hook hook(cancellation, [&] {
    is_wanted = false;
    if (sandbox) sandbox->end_as_moved();
  });
  std::optional<Error> failure;
  try {
    sandbox = co_await begin_arriving(manifest, is_wanted);
    co_await sandbox->wait_until_running(async::kForever);
  } catch (const std::exception&) {
    failure = is_wanted ? current_error() : Error(Code::unavailable, "its move was called off");
  }
  // Unless a creation with its key has taken the id meanwhile.
  if (failure && (sandbox || !find_live(id))) {
    try {
      co_await disown(id);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
    }
  }
  arriving_.erase(id);
  if (failure) throw failure->within("sandbox " + id + " can't be taken in");
  co_return describe(*sandbox);
}

Task<std::shared_ptr<Sandbox>> Node::begin_arriving(const boost::json::object& manifest,
                                                    const std::atomic<bool>& is_wanted) {
  const WantCheck require_wanted = [&, stopping = services_.stopping.get_token()] {
    require_no_stop(stopping);
    if (!is_wanted) throw async::client_hung_up();
  };
  Start start;
  start.enter(Stage::images);
  Parcel parcel;
  co_await services_.moves.run([&] { parcel = read_parcel(services_, manifest, require_wanted); });
  Record& record = parcel.record;
  record.start = start;
  const Reach reach;
  Network network = co_await plan_network(record.network.rules, record, reach);
  network.is_linked = network.is_linked || record.network.is_linked;
  record.network = std::move(network);

  const auto require_vacancy = [&] {
    require_wanted();
    if (find_live(record.id))
      throw Error(Code::already_exists, "this node has made one of that id meanwhile");
  };
  require_vacancy();
  co_await services_.logs.take_in(record.id, parcel.log.get());
  require_vacancy();
  iam::Ledger::Charge charge = services_.iam.ledger().force({record.owner, record.spec.job},
                                                            need_of(record, services_.gpus.sharers()));
  unstored_ends_.erase(record.id);
  const auto sandbox = keep(std::move(record), nullptr, parcel.origin, &parcel.past);
  sandbox->charge = std::move(charge);
  co_return sandbox;
}

Task<> Node::discard_parcel(const boost::json::object& manifest) {
  co_await services_.image_lookups.run([&] { remove_parcel(services_, manifest); });
}

Task<> Node::disown(const std::string& id) {
  name_or_random("a sandbox's id", id);  // It is a file's name.
  if (const auto found = arriving_.find(id); found != arriving_.end()) *found->second = false;
  if (const auto sandbox = find_live(id)) {
    sandbox->end_as_moved();
    co_await sandbox->wait_until_gone();
  }
  co_await services_.record_writes.run([&] { services_.records.remove(id); });
  unstored_ends_.erase(id);
  co_await services_.logs.remove(id);
}

}  // namespace dsec::node
