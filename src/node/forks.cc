// The part of Node that makes sandboxes from another's disk.

#include <fmt/format.h>

#include "base/text.h"
#include "digest/sha256.h"
#include "node/needs.h"
#include "node/node.h"

namespace dsec::node {
namespace {

using async::Task;

Record record_for_forks(const Record& source, const ForkSpec& spec) {
  Record record{.spec = source.spec,
                .owner = {source.owner.project, spec.principals},
                .network = source.network,
                .forked_from = source.id,
                .rollout = spec.rollout};
  record.spec.network_rules = source.network.rules;
  record.network.is_linked = !source.network.rules.empty();
  if (spec.job) record.spec.job = spec.job;
  for (const auto& [name, value] : spec.labels) record.spec.labels[name] = value;
  if (record.spec.job != source.spec.job && source.network.names_a_sandbox())
    throw Error(Code::invalid_argument,
                "its network rules name a sandbox, so its forks must stay in its job");
  validate(record.spec);
  return record;
}

}  // namespace

// Those of the ids that have no sandbox, as of the moment that this returns.
Task<std::vector<std::string>> Node::find_unmade(const std::vector<std::string>& ids) {
  std::vector<std::optional<Record>> records(ids.size());
  for (bool has_waited = true; std::exchange(has_waited, false);) {
    co_await services_.lookups.run([&] {
      for (size_t i = 0; i < ids.size(); ++i) records[i] = services_.records.find(ids[i]);
    });
    for (const std::string& id : ids) {
      const auto sandbox = find_live(id);
      if (!sandbox || !sandbox->record().end) continue;
      co_await sandbox->wait_until_gone();
      has_waited = true;
    }
  }
  std::vector<std::string> unmade;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (find_live(ids[i])) continue;
    if (records[i] && records[i]->end && !records[i]->was_cancelled()) throw error_of_ended(*records[i]);
    unmade.push_back(ids[i]);
  }
  co_return unmade;
}

void Node::require_room_for(Record record, int64_t count) const {
  iam::Ledger& ledger = services_.iam.ledger();
  bound_cores(record.spec.cpu_cores_limit, record.owner, ledger);
  iam::Amounts need{};
  iam::add(need, need_of(record, services_.gpus.sharers()), count);
  ledger.require_room(record.owner, need);
}

// A repeated request goes on from the forks that it finds, so that all have the disk of one moment.
Task<Node::Model> Node::find_model(const std::string& id, const ForkSpec& spec,
                                   const std::vector<std::string>& ids, async::Cancellation& cancellation) {
  Model model;
  for (const std::string& each : ids) {
    if (const auto sibling = find_live(each)) {
      model.record =
          record_for_forks(sibling->record(), {.principals = spec.principals, .rollout = spec.rollout});
      model.record.forked_from = id;
      model.origin = co_await sibling->origin();
      // A restart of the node has let go of the memory that a VM's forks began with.
      if (model.origin.capture || !model.record.spec.is_vm()) co_return model;
    }
  }
  const auto source = co_await require_live(id);
  model.record = record_for_forks(source->record(), spec);
  // So that the source is not frozen in vain.
  require_room_for(model.record,
                   std::ranges::count_if(ids, [this](const std::string& each) { return !find_live(each); }));
  model.origin = co_await source->branch(cancellation);
  co_return model;
}

Task<std::vector<SandboxInfo>> Node::fork(const std::string& id, const ForkSpec& spec,
                                          async::Cancellation& cancellation) {
  validate(spec);
  Start start(spec.request_id);
  start.enter(Stage::images);  // The source's snapshot is one.
  const auto deadline = async::Clock::now() + async::from_seconds(spec.timeout);
  const std::string key = spec.key.value_or(random_hex(16));
  std::vector<std::string> ids(spec.count);
  for (size_t i = 0; i < ids.size(); ++i)
    ids[i] = id_with(sha256_hex(fmt::format("fork{}{} {} {}", '\0', id, i, key)));

  std::vector<std::string> unmade = co_await find_unmade(ids);
  Model model;
  while (!unmade.empty() && !model.origin.stack) {
    model = co_await find_model(id, spec, ids, cancellation);
    const size_t before = unmade.size();
    unmade = co_await find_unmade(ids);
    if (unmade.size() < before) model = {};  // Another call with this key was quicker.
  }
  if (cancellation.is_requested()) throw async::client_hung_up();
  std::vector<iam::Ledger::Charge> charges(unmade.size());
  for (iam::Ledger::Charge& charge : charges) charge = charge_for(model.record);
  for (size_t i = 0; i < unmade.size(); ++i) {
    model.record.id = unmade[i];
    model.record.start = start;
    const auto fork = begin_creating(model.record, std::move(charges[i]), model.origin);
    fork->is_unclaimed = true;
    fork->creation_arguments["forked_from"] = id;
  }
  std::vector<std::shared_ptr<Sandbox>> forks;
  for (const std::string& each : ids) ++forks.emplace_back(find_live(each))->creators;

  bool has_left = false;
  const auto leave = [&](const std::optional<std::string>& failure) {
    if (std::exchange(has_left, true)) return;
    for (const auto& fork : forks) {
      fork->is_unclaimed = fork->is_unclaimed && failure;
      if (--fork->creators == 0 && fork->is_unclaimed) fork->end(EndReason::cancelled, *failure);
    }
  };
  const async::Cancellation::Hook hook(cancellation,
                                       [&] { leave("its client hung up before all forks had started"); });
  std::optional<Error> failure;
  try {
    for (const auto& fork : forks) {
      const bool in_time = co_await fork->wait_until_running(deadline - async::Clock::now());
      if (!in_time) throw lateness(*fork, spec.timeout);
    }
  } catch (const Error& error) {
    failure = error;
  }
  if (failure) {
    leave(std::string("not all forks could start: ") + failure->what());
    throw Error(*failure);
  }
  leave(std::nullopt);
  std::vector<SandboxInfo> infos(forks.size());
  std::ranges::transform(forks, infos.begin(), [](const auto& fork) { return describe(*fork); });
  co_return infos;
}

}  // namespace dsec::node
