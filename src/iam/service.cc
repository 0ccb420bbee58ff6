#include "iam/service.h"

#include "iam/plans.h"

namespace dsec::iam {
namespace {

constexpr double kPruningInterval = 3600;
constexpr double kRememberedAfterEnd = 7 * 24 * 3600;
constexpr size_t kMostLateTokens = 4096;
constexpr size_t kMostUnsaved = 4096;
constexpr size_t kMostDeedTextBytes = 1024;

}  // namespace

Service::Service(async::Loop& loop, Database& database) : database_(database) {
  directory_.apply(database_.load());
  loop.spawn(open_calls_.watch(directory_));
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

void Service::apply(const Change& change) {
  directory_.apply(change);
  ledger_.serve_waiters();
  open_calls_.note_change();
}

void Service::forget_tokens(const std::string& project, double ended_by) {
  Change change = iam::forget_tokens(directory_, project, ended_by);
  if (change.removed.empty()) return;
  apply(change);
  unsaved_.push_back({std::move(change)});
}

async::Task<> Service::save_the_unsaved() {
  while (!unsaved_.empty()) {
    const Write& write = unsaved_.front();
    co_await disk_.run([&] { database_.commit(write.change, write.deed); });
    unsaved_.pop_front();
  }
}

async::Task<Change> Service::commit(Caller& caller, const std::function<Change()>& plan, Kind kind) {
  const async::Turnstile::Place place = co_await turns_.enter();
  if (directory_.now() >= prunes_at_) {
    forget_tokens("", directory_.now() - kRememberedAfterEnd);
    prunes_at_ = directory_.now() + kPruningInterval;
  }
  try {
    co_await save_the_unsaved();  // Before the plan, which may refuse a repeat.
  } catch (const Error&) {        // NOLINT(bugprone-empty-catch): it is tried again below.
  }
  if (const std::optional<Error> lapse = caller.find_lapse()) throw Error(*lapse);
  Change change = plan();
  if (directory_.find_lack_of_room(change)) forget_tokens(caller.deed.project, directory_.now());
  if (const std::optional<Error> lack = directory_.find_lack_of_room(change)) throw Error(*lack);
  const Deed deed = sign(caller);
  try {
    co_await save_the_unsaved();
    co_await disk_.run([&] { database_.commit(change, deed); });
  } catch (const Error& error) {
    if (kind != Kind::takes_away || unsaved_.size() >= kMostUnsaved) throw;
    apply(change);
    unsaved_.push_back({change, deed});
    caller.deed.action.clear();
    throw error.within("it is in force, but a restart would undo it; repeat it once the disk has room");
  }
  caller.deed.action.clear();
  apply(change);
  co_return change;
}

async::Task<> Service::record(Caller& caller, const std::optional<Error>& failure) {
  if (caller.deed.action.empty()) co_return;
  Deed deed = sign(caller);
  if (failure) {
    deed.refusal = name_of(failure->code());
    deed.detail = std::string(failure->what()).substr(0, kMostDeedTextBytes) +
                  (deed.detail.empty() ? "" : " (" + deed.detail + ")");
    // Or anyone could write to another project's history.
    if (caller.rights_at(Place::anywhere_in(deed.project)).empty()) deed.project = caller.project();
  }
  while (directory_.all<Project>().find(deed.project) == nullptr) deed.project = parent_of(deed.project);
  const Change none;
  co_await disk_.run([&] { database_.commit(none, deed); });
}

bool Service::is_first_late_call(const std::string& token) {
  if (late_tokens_.size() == kMostLateTokens) late_tokens_.clear();
  return late_tokens_.insert(token).second;
}

async::Task<std::vector<Deed>> Service::history(const std::string& project, int64_t before, int64_t most) {
  std::vector<Deed> deeds;
  co_await disk_.run([&] { deeds = database_.history(project, before, most); });
  co_return deeds;
}

}  // namespace dsec::iam
