#include "agent/process.h"

#include <sys/ioctl.h>

#include <algorithm>

namespace dsec::agent {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstReaderPatience = 3s;
constexpr size_t kMaxAbsentReaders = 64;
constexpr size_t kMaxNames = 64;

bool is_absent(const std::shared_ptr<Cursor>& cursor) { return cursor->absent_until.has_value(); }

bool has_lapsed(const std::shared_ptr<Cursor>& cursor) {
  return cursor->absent_until && *cursor->absent_until <= Clock::now();
}

// The count of one of the names that were used last.
uint64_t& recall(NamedCounts& counts, const std::string& name) {
  const auto found = std::ranges::find(counts, name, &NamedCounts::value_type::first);
  if (found != counts.end()) {
    std::rotate(found, found + 1, counts.end());
  } else {
    if (counts.size() == kMaxNames) counts.erase(counts.begin());
    counts.emplace_back(name, 0);
  }
  return counts.back().second;
}

}  // namespace

Process::Process(const wire::Run& run, Spool& spool)
    : patience(std::chrono::microseconds(run.patience_us)),
      info_{
          .id = run.id,
          .kind = run.kind,
          .title = run.title,
          .has_terminal = run.rows > 0,
          .started_at_us = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch() / 1us)},
      logs_{OutputLog(spool), OutputLog(spool)},
      max_output_(run.max_output),
      timeout_us_(run.timeout_us) {
  info_.exit.began_us =
      Clock::on_host(began_).time_since_epoch() / 1us;  // Before the fork, which begin() follows.
  if (run.kind == wire::ProcessKind::spawned)
    add_reader({}, {})->absent_until = began_ + kFirstReaderPatience;
}

wire::ProcessInfo Process::describe() const {
  wire::ProcessInfo info = info_;
  info.sizes = {logs_[0].end(), logs_[1].end()};
  return info;
}

void Process::begin(pid_t pid) {
  info_.pid = pid;
  began_ = Clock::now();
  if (pid == 0)
    info_.exit.began_us =
        Clock::on_host(began_).time_since_epoch() / 1us;  // It has waited for its kept shell.
  if (timeout_us_ != wire::kUnlimited) deadline_ = began_ + std::chrono::microseconds(timeout_us_);
}

void Process::watch(PollSet& polls) const {
  if (doom_ != Doom::none) return polls.wake_at(Clock::now() + kKillInterval);
  if (abandoned_from_) polls.wake_at(*abandoned_from_);
  if (deadline_ && !held_since_) polls.wake_at(*deadline_);
  for (const auto& cursor : cursors_) {
    if (cursor->absent_until && held_since_) polls.wake_at(*cursor->absent_until);
  }
}

bool Process::update_doom() {
  const auto now = Clock::now();
  if (abandoned_from_ && now >= *abandoned_from_) {
    is_delivered = !is_orphaned_;
    kill();
  }
  if (doom_ == Doom::none && deadline_ && held_since_.value_or(now) >= *deadline_) {
    doom_ = Doom::timeout;
    doomed_at_ = now;
  }
  return doom_ != Doom::none;
}

uint64_t Process::needed_from(size_t stream) {
  std::erase_if(cursors_, has_lapsed);
  uint64_t needed = log(stream).end();
  for (const auto& cursor : cursors_) needed = std::min(needed, cursor->next.at(stream));
  return needed;
}

bool Process::make_room(size_t stream) {
  if (allowance(stream) == 0) return true;
  const uint64_t needed = needed_from(stream);
  const bool is_unread = !cursors_.empty() && cursors_.front()->reader.empty();  // So nothing is on its way.
  const bool has_room =
      logs_.at(stream).make_room(needed, is_unread ? kKeptOutputBytes - kMiB : kMaxLeadBytes);

  is_held_.at(stream) = !has_room && std::ranges::any_of(cursors_, is_absent);
  if (is_held_[0] || is_held_[1]) {
    if (!held_since_) held_since_ = Clock::now();
  } else if (const auto since = std::exchange(held_since_, std::nullopt); since && deadline_) {
    *deadline_ += Clock::now() - *since;
  }
  return has_room;
}

void Process::end(const wire::Exit& exit) {
  info_.exit.exit_code = exit.exit_code;
  info_.exit.outcome = exit.outcome;
  const Clock::time_point ended = doom_ == Doom::none ? Clock::now() : doomed_at_;
  info_.exit.duration_us = (ended - began_) / 1us;
  info_.exit.ended_us = Clock::on_host(ended).time_since_epoch() / 1us;
  info_.has_ended = true;
  input.reset();
}

void Process::end_as_killed() {
  end({kKilledCode, doom_ == Doom::timeout ? wire::Outcome::timed_out : wire::Outcome::signaled});
}

void Process::fail(const Error& error) {
  failure_ = error;
  end_as_killed();
}

void Process::settle() {
  for (size_t stream = 0; stream < logs_.size(); ++stream) logs_.at(stream).settle(needed_from(stream));
}

void Process::kill() {
  if (doom_ != Doom::none || has_ended()) return;
  doom_ = Doom::request;
  doomed_at_ = Clock::now();
}

void Process::signal(int number, const std::string& name) {
  if (has_ended() || doom_ != Doom::none || recall(signals_, name)++ > 0) return;
  if (info_.pid == 0) throw Error(Code::invalid_argument, "a kept shell's command can only be killed");
  // These three are a keyboard's, and an interactive shell gives each job a group of its own.
  const bool is_typed = has_terminal() && (number == SIGINT || number == SIGQUIT || number == SIGTSTP);
  if (is_typed && ::ioctl(input.get(), TIOCSIG, number) == 0) return;
  if (::kill(-info_.pid, number) < 0) ::kill(info_.pid, number);  // It may not lead a group yet.
}

bool Process::has_caller() const {
  return std::ranges::any_of(
      cursors_, [&](const auto& cursor) { return cursor->reader == id() && !is_absent(cursor); });
}

void Process::note_node_is_here() {
  if (is_orphaned_ && !abandoned_from_) abandoned_from_ = Clock::now() + patience;
}

void Process::note_wanted() {
  dismiss_reader({});
  is_orphaned_ = false;
  abandoned_from_.reset();
}

void Process::abandon(Clock::duration grace) {
  if (has_caller()) return;
  is_orphaned_ = false;
  abandoned_from_ = Clock::now() + grace;
  if (grace == Clock::duration::zero()) dismiss_reader(id());
}

std::shared_ptr<Cursor> Process::add_reader(const std::string& reader, const Places& from) {
  note_wanted();
  dismiss_reader(reader);
  if (static_cast<size_t>(std::ranges::count_if(cursors_, is_absent)) >= kMaxAbsentReaders) {
    cursors_.erase(std::ranges::find_if(cursors_, is_absent));
  }
  return cursors_.emplace_back(std::make_shared<Cursor>(Cursor{reader, from}));
}

void Process::dismiss_reader(const std::string& reader) {
  std::erase_if(cursors_,
                [&](const auto& cursor) { return cursor->is_dismissed = cursor->reader == reader; });
}

bool Process::is_awaited() const {
  return std::ranges::any_of(
      cursors_, [](const auto& cursor) { return !cursor->reader.empty() && !has_lapsed(cursor); });
}

uint64_t& Process::progress_of(const std::string& writer) { return recall(writers_, writer); }

}  // namespace dsec::agent
