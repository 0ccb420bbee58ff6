#include "member/mover.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <boost/json/parse.hpp>

#include "api/messages.h"
#include "api/wishes.h"
#include "base/files.h"
#include "node/agent_call.h"

namespace dsec::member {
namespace {

using async::Clock;
using async::Task;
using namespace std::chrono_literals;

constexpr size_t kMovesAtOnce = 4;
constexpr size_t kNodesToOffer = 3;
constexpr auto kArrivalPatience = 1h;
constexpr auto kDecisionPatience = 2min;
constexpr auto kCallsPatience = 20s;  // Then a client comes again.
constexpr auto kSettlingPatience = 10s;
constexpr auto kAgentsPatience = 3s;
constexpr const char* kResumesMark = "resume";

int64_t announcement_of_holder(const cluster::Roster& roster, const std::string& id) {
  const cluster::Member* const holder = roster.find(roster.node_of(id));
  return holder != nullptr ? holder->announced : 0;
}

}  // namespace

Mover::Mover(Common& common, Scout& scout)
    : common_(common),
      scout_(scout),
      marks_(ensure_directory_at(AT_FDCWD, common.data_dir + "/moves", 0700)) {
  for (const std::string& id : names_in(marks_.get())) {
    const auto move = moves_[id] = std::make_shared<Move>();
    move->resumes = read_file_at(marks_.get(), id) == kResumesMark;
    move->is_in_doubt = true;
    common_.loop().spawn(settle(id, move));
  }
}

Task<std::shared_ptr<void>> Mover::enter(const std::string& id) {
  for (const Clock::time_point deadline = Clock::now() + kCallsPatience; is_moving(id);) {
    const std::shared_ptr<Move> move = moves_.at(id);
    const bool is_over = co_await move->is_over.wait(deadline - Clock::now());
    if (!is_over || common_.is_stopping.is_set()) co_return nullptr;
  }
  const std::string_view holder = common_.roster.node_of(id);
  const bool is_elsewhere = holder != common_.self.id && common_.roster.find(holder) != nullptr;
  if (is_elsewhere && !common_.parts.node.find_live(id)) co_return nullptr;
  const auto place = calls_.try_emplace(id).first;
  ++place->second;
  co_return std::shared_ptr<void>(this, [this, place](void* /*mover*/) {
    if (--place->second == 0) calls_.erase(place);
  });
}

// A client that was cut off from a container's command would otherwise come back, and start it again.
Task<> Mover::require_idle(const std::string& id) {
  const std::shared_ptr<node::Sandbox> sandbox = co_await common_.parts.node.require_live(id);
  if (const std::optional<Error> obstacle = common_.parts.node.why_immovable(*sandbox))
    throw Error(*obstacle);
  bool is_busy = calls_.contains(id) || sandbox->has_calls();
  if (const auto instance = sandbox->instance(); !is_busy && !instance->has_own_kernel()) {
    const std::optional<wire::Status> status =
        co_await node::ping(common_.loop(), *instance, kAgentsPatience);
    is_busy = status && status->is_awaited;
  }
  if (is_busy)
    throw Error(Code::invalid_argument, "sandbox " + id + " has a call in progress, so it can't move now");
}

Task<std::shared_ptr<Mover::Move>> Mover::begin(const std::string& id, bool resumes) {
  if (is_moving(id)) throw Error(Code::unavailable, "sandbox " + id + " is being moved already");
  const auto move = moves_[id] = std::make_shared<Move>();
  move->resumes = resumes;
  try {
    co_await disk_.run([&] {
      write_all(open_at(marks_.get(), id, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(),
                resumes ? kResumesMark : "");
    });
  } catch (const Error&) {
    moves_.erase(id);
    move->is_over.set();
    throw;
  }
  co_return move;
}

Task<bool> Mover::offer(const std::string& id, const boost::json::object& manifest, const std::string& node,
                        Move& move) {
  const std::shared_ptr<node::Sandbox> sandbox = co_await common_.parts.node.require_live(id);
  const std::function<bool()> is_as_saved = sandbox->while_paused();
  const boost::json::object answer =
      co_await cluster::tell(common_.link_to(node), "arrive", manifest, kArrivalPatience);
  const cluster::Member* const self = common_.roster.find(common_.self.id);
  if (self == nullptr || !is_as_saved() || sandbox->record().end)
    throw Error(Code::unavailable, "sandbox " + id + " was resumed or stopped meanwhile");
  const cluster::Etcd::Transaction decision{
      .unchanged = {{cluster::kAliveKeys + self->id, self->announced},
                    {cluster::kAliveKeys + node, codec::field_or<int64_t>(answer, "announced", -1)}},
      .writes = {{cluster::kMovedKeys + id, node}}};
  move.is_in_doubt = true;
  const bool is_decided = co_await common_.roster.commit(decision);
  move.is_in_doubt = false;
  co_return is_decided;
}

Task<std::string> Mover::hand_over(const std::string& id, const std::optional<std::string>& node,
                                   Move& move) {
  co_await require_idle(id);
  const std::shared_ptr<node::Sandbox> sandbox = co_await common_.parts.node.require_live(id);
  cluster::Wish wish = api::wish_for(sandbox->record().owner.project, sandbox->record().spec);
  if (wish.labels.contains("node"))
    throw Error(Code::unsupported, "the node_labels of " + id + " hold it to its node");
  if (node) wish.labels["node"] = *node;
  std::set<std::string> avoided{common_.self.id};
  std::optional<Scout::Choice> choice = co_await scout_.choose(wish, avoided);
  if (!choice) throw Error(Code::unavailable, "no other node that could hold sandbox " + id + " takes work");

  async::Cancellation never;
  const boost::json::object manifest = co_await common_.parts.node.save(id, never);
  std::optional<Error> failure;
  while (choice) {
    try {
      const bool is_decided = co_await offer(id, manifest, choice->node, move);
      failure.reset();
      if (is_decided) break;
      throw Error(Code::unavailable, "one of the two nodes has joined anew meanwhile");
    } catch (const Error& error) {
      failure = error.within("moving to the node " + choice->node);
    }
    try {
      const boost::json::object message{{"id", id}};
      co_await cluster::tell(common_.link_to(choice->node), "give-up", message, kAgentsPatience);
      avoided.insert(std::exchange(choice, std::nullopt)->node);
      if (!move.is_in_doubt && avoided.size() <= kNodesToOffer)
        choice = co_await scout_.choose(wish, avoided);
    } catch (const Error&) {  // It gives up by itself, later.
      choice.reset();
    }
  }
  try {
    co_await common_.parts.node.discard_parcel(manifest);
  } catch (const Error& error) {
    spdlog::warn("the parcel of {} is left to `dsec image gc`: {}", id, error.what());
  }
  if (failure) throw Error(*failure);
  co_return choice.value().node;
}

Task<boost::json::object> Mover::move(const std::string& id, const std::optional<std::string>& node) {
  if (node && *node != common_.self.id) common_.link_to(*node);
  if (const cluster::Member* const to =
          node && *node != common_.self.id ? common_.roster.find(*node) : nullptr;
      to != nullptr && (to->is_draining || !to->is_present()))
    throw Error(Code::invalid_argument, "the node " + *node + (to->is_draining ? " is drained" : " is lost"));
  if (node == common_.self.id) {
    const node::SandboxInfo info = co_await common_.parts.node.inspect(id);
    co_return boost::json::parse(api::to_json(info)).as_object();
  }
  co_await require_idle(id);
  const std::string own_key = cluster::kAliveKeys + common_.self.id;
  co_await common_.roster.catch_up_with(own_key);
  const std::shared_ptr<node::Sandbox> sandbox = co_await common_.parts.node.require_live(id);
  const std::shared_ptr<Move> move = co_await begin(id, !sandbox->is_paused());
  std::optional<Error> failure;
  std::string taker;
  try {
    taker = co_await hand_over(id, node, *move);
  } catch (const std::exception&) {
    failure = current_error();
  }
  common_.loop().spawn(settle(id, move));
  co_await move->is_over.wait(kSettlingPatience);
  if (failure) throw Error(*failure);
  const cluster::Question question{.method = move->resumes ? "POST" : "GET",
                                   .target = "/v1/sandboxes/" + id + (move->resumes ? "/resume" : ""),
                                   .patience = kDecisionPatience};
  const cluster::Answer answer = co_await cluster::ask(common_.link_to(taker), question);
  co_return answer.object();
}

Task<> Mover::move_each(std::vector<std::string>& ids, boost::json::object& report,
                        async::Cancellation& cancellation, size_t& workers, async::Event& is_over) {
  const std::optional<std::string> any_node;
  while (!ids.empty() && !cancellation.is_requested()) {
    const std::string id = std::move(ids.back());
    ids.pop_back();
    try {
      const boost::json::object info = co_await move(id, any_node);
      report["moved"].as_array().push_back({{"sandbox", id}, {"node", info.at("node")}});
    } catch (const std::exception& error) {
      const auto sandbox = common_.parts.node.find_live(id);
      if (sandbox && !sandbox->record().end)
        report["stayed"].as_array().push_back({{"sandbox", id}, {"reason", codec::as_text(error.what())}});
    }
  }
  if (--workers == 0) is_over.set();
}

Task<boost::json::object> Mover::move_all(async::Cancellation& cancellation) {
  std::vector<std::string> ids;
  for (const auto& [id, sandbox] : common_.parts.node.live()) ids.push_back(id);
  boost::json::object report{{"moved", boost::json::array()}, {"stayed", boost::json::array()}};
  size_t workers = kMovesAtOnce;
  async::Event is_over;
  for (size_t count = 0; count < kMovesAtOnce; ++count)
    common_.loop().spawn(move_each(ids, report, cancellation, workers, is_over));
  co_await is_over.wait();
  co_return report;
}

Task<boost::json::object> Mover::take(const boost::json::object& manifest,
                                      async::Cancellation& cancellation) {
  const std::string id = node::record_in(manifest).id;
  if (common_.is_draining()) throw Error(Code::unavailable, "it is draining");
  // Or its roster could still say that the sandbox is its own, from before it gave that away.
  const std::string key = cluster::kMovedKeys + id;
  co_await common_.roster.catch_up_with(key);
  if (common_.roster.node_of(id) == common_.self.id)
    throw Error(Code::unavailable, "etcd says that it has it already");
  const std::string givers_key = cluster::kAliveKeys + std::string(common_.roster.node_of(id));
  co_await common_.roster.catch_up_with(givers_key);
  const int64_t givers_start = announcement_of_holder(common_.roster, id);
  const std::shared_ptr<Move> move = co_await begin(id, false);
  try {
    co_await common_.parts.node.arrive(manifest, cancellation);
  } catch (const std::exception&) {
    common_.loop().spawn(settle(id, move));
    throw;
  }
  common_.loop().spawn(await_decision(id, move, givers_start));
  const cluster::Member* const self = common_.roster.find(common_.self.id);
  const boost::json::object answer{
      {"announced", self != nullptr && self->is_present() ? self->announced : -1}};
  co_return answer;
}

void Mover::give_up(const std::string& id) {
  if (is_moving(id)) moves_.at(id)->is_given_up = true;
}

// A giver that has restarted, or is lost, will not decide any more.
Task<> Mover::await_decision(std::string id, std::shared_ptr<Move> move, int64_t givers_start) {
  const Clock::time_point deadline = Clock::now() + kDecisionPatience;
  const auto is_own = [&] { return common_.roster.node_of(id) == common_.self.id; };
  while (!is_own() && !move->is_given_up && announcement_of_holder(common_.roster, id) == givers_start &&
         Clock::now() < deadline && !common_.is_stopping.is_set())
    co_await common_.roster.reach(common_.roster.revision() + 1, 200ms);
  move->is_in_doubt = !is_own();
  co_await settle(id, move);
}

Task<> Mover::settle(std::string id, std::shared_ptr<Move> move) {
  const std::string own_key = cluster::kAliveKeys + common_.self.id;
  for (bool has_warned = false; !common_.is_stopping.is_set();) {
    try {
      if (move->is_in_doubt) {
        co_await common_.roster.calls().run([&] { common_.presence.announce(); });
        co_await common_.roster.catch_up_with(own_key);
        move->is_in_doubt = false;
      }
      if (common_.roster.node_of(id) != common_.self.id) co_await common_.parts.node.disown(id);
      ::unlinkat(marks_.get(), id.c_str(), 0);
      moves_.erase(id);
      break;
    } catch (const std::exception& error) {
      if (!std::exchange(has_warned, true))
        spdlog::warn("{} waits to learn whose it is: {}", id, error.what());
    }
    co_await common_.is_stopping.wait(1s);
  }
  try {
    const auto sandbox = common_.parts.node.find_live(id);
    if (sandbox && move->resumes && !is_moving(id)) co_await sandbox->resume();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has ended, or its next call resumes it.
  }
  move->is_over.set();
}

}  // namespace dsec::member
