#include "iam/service.h"

#include "iam/plans.h"

namespace dsec::iam {
namespace {

constexpr double kPruningInterval = 3600;
constexpr double kRememberedAfterEnd = 7 * 24 * 3600;
constexpr int kMostAttempts = 256;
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
  if (authority_ != nullptr) co_return co_await commit_to_authority(caller, plan);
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

async::Task<Change> Service::commit_to_authority(Caller& caller, const std::function<Change()>& plan) {
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const int64_t version = co_await authority_->catch_up();
    if (const std::optional<Error> lapse = caller.find_lapse()) throw Error(*lapse);
    const Change change = plan();
    const std::optional<Error> lack = directory_.find_lack_of_room(change);
    Change pruning;
    if (lack) {
      pruning = iam::forget_tokens(directory_, caller.deed.project, directory_.now());
      if (pruning.removed.empty()) throw Error(*lack);
    } else if (directory_.now() >= prunes_at_) {
      prunes_at_ = directory_.now() + kPruningInterval;
      pruning = iam::forget_tokens(directory_, "", directory_.now() - kRememberedAfterEnd);
    }
    if (!pruning.removed.empty()) {
      co_await authority_->write(pruning, version);
      continue;
    }
    const Deed deed = sign(caller);
    const bool is_written = co_await authority_->write(change, version);
    if (!is_written) continue;
    caller.deed.action.clear();
    const std::string filed_under = nearest_project(deed.project);
    try {
      co_await disk_.run([&] { database_.record(deed, filed_under); });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is in force, and must not seem refused.
    }
    co_return change;
  }
  throw Error(Code::overloaded, "projects and tokens are being changed too fast through other nodes");
}

void Service::follow(Change change) {
  if (change.put.empty() && change.removed.empty()) return;
  apply(change);
  disk_.post([this, change = std::move(change)] {
    try {
      database_.commit(change, std::nullopt);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next start mends the copy.
    }
  });
}

std::string Service::nearest_project(std::string path) const {
  while (directory_.all<Project>().find(path) == nullptr) path = parent_of(path);
  return path;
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
  deed.project = nearest_project(deed.project);
  co_await disk_.run([&] { database_.record(deed, deed.project); });
}

async::Task<std::vector<Deed>> Service::history(const std::string& project, int64_t before, int64_t most) {
  std::vector<Deed> deeds;
  co_await disk_.run([&] { deeds = database_.history(project, before, most); });
  co_return deeds;
}

}  // namespace dsec::iam
