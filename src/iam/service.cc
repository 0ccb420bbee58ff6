#include "iam/service.h"

#include "iam/plans.h"

namespace dsec::iam {
namespace {

constexpr double kPruningInterval = 3600;
constexpr size_t kMostDeedTextBytes = 1024;

}  // namespace

Service::Service(async::Loop& loop, Database& database) : database_(database) {
  directory_.apply(database_.load());
  loop.spawn(open_calls_.watch_expiries(directory_));
}

Deed Service::sign(const Caller& caller) const {
  Deed deed = caller.deed;
  deed.at = directory_.now();
  deed.principal = actor_of(caller.chain().principals);
  deed.token = caller.token();
  if (deed.subject.starts_with(kSecretPrefix) && deed.action.starts_with("token.")) deed.subject.clear();
  for (std::string* const text : {&deed.subject, &deed.detail})
    text->resize(std::min(text->size(), kMostDeedTextBytes));
  return deed;
}

async::Task<Change> Service::commit(Caller& caller, const std::function<Change()>& plan) {
  const async::Turnstile::Place place = co_await turns_.enter();
  if (const std::optional<Error> lapse = caller.find_lapse()) throw Error(*lapse);
  Change planned = plan();
  directory_.require_room(planned);
  Change change = planned;
  if (directory_.now() >= prunes_at_) {
    std::ranges::move(find_forgettable_tokens(directory_), std::back_inserter(change.removed));
    prunes_at_ = directory_.now() + kPruningInterval;
  }
  const Deed deed = sign(caller);
  co_await disk_.run([&] { database_.commit(change, deed); });
  caller.deed.action.clear();

  directory_.apply(change);
  ledger_.serve_waiters();
  const auto is_share = [](const Record& record) { return std::holds_alternative<Share>(record); };
  open_calls_.review(std::ranges::any_of(change.removed, is_share) ? "" : deed.project, caller);
  co_return planned;
}

async::Task<> Service::record(Caller& caller, const std::optional<Error>& failure) {
  if (caller.deed.action.empty()) co_return;
  Deed deed = sign(caller);
  if (failure) {
    deed.refusal = name_of(failure->code());
    deed.detail = std::string(failure->what()).substr(0, kMostDeedTextBytes);
    // Or anyone could write to another project's history.
    if (caller.rights_at(Place::anywhere_in(deed.project)).empty()) deed.project = caller.project();
  }
  while (directory_.all<Project>().find(deed.project) == nullptr) deed.project = parent_of(deed.project);
  const Change none;
  co_await disk_.run([&] { database_.commit(none, deed); });
}

async::Task<std::vector<Deed>> Service::history(const std::string& project, int64_t before, int64_t most) {
  std::vector<Deed> deeds;
  co_await disk_.run([&] { deeds = database_.history(project, before, most); });
  co_return deeds;
}

}  // namespace dsec::iam
