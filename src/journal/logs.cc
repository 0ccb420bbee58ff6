#include "journal/logs.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/files.h"
#include "journal/lines.h"

namespace dsec::journal {

using async::Task;

Logs::Running::Running(Logs& all) : all_(all) {
  if (all.is_stopped_.is_set()) throw Error(Code::unavailable, "the node is stopping");
  all.running_.insert(&stop);
}

Logs::Logs(async::Loop& loop, const std::string& path, const Settings& settings)
    : loop_(loop), settings_(settings), directory_(ensure_directory_at(AT_FDCWD, path, 0700)) {}

async::Pool& Logs::writer_of(const std::string& id) {
  return writers_.at(std::hash<std::string>()(id) % writers_.size());
}

std::shared_ptr<Log> Logs::open(const std::string& id, bool is_new) {
  auto log = std::make_shared<Log>(*this, id, is_new);
  held_[id] = log;
  const std::lock_guard lock(mutex_);
  unlist(id);
  return log;
}

void Logs::write_soon(const std::string& id) {
  if (with_beginnings_.insert(id).second && with_beginnings_.size() == 1) loop_.spawn(write_beginnings());
}

Task<> Logs::write_beginnings() {
  constexpr std::chrono::milliseconds kDelay(50);
  co_await async::sleep_for(kDelay);
  for (const std::string& id : std::exchange(with_beginnings_, {})) {
    if (const auto found = held_.find(id); found != held_.end()) found->second.lock()->write_beginnings();
  }
}

void Logs::forget(const std::string& id) {
  if (const auto found = held_.find(id); found != held_.end() && found->second.expired()) held_.erase(found);
}

std::shared_ptr<Log> Logs::hold(const std::string& id) {
  std::shared_ptr<Log> log = held_[id].lock();
  if (log) return log;
  held_[id] = log = std::make_shared<Log>(*this, id, false);
  log->is_closed_ = true;
  return log;
}

Task<std::shared_ptr<Log>> Logs::find(const std::string& id) {
  std::shared_ptr<Log> log = hold(id);
  co_await log->load();
  co_return log;
}

Task<> Logs::skim(const std::string& id, const std::function<void(const Entry&)>& look) {
  const std::shared_ptr<Log> log = co_await find(id);
  const uint64_t size = co_await log->size();
  co_await readers_.run([&] {
    const File file = File::to_read(directory(), id);
    for (const Place& place : with_tries_merged(file.survey(size).places)) look(file.read(place, 4 * kKiB));
  });
}

Task<bool> Logs::send(const std::string& id, async::Output& output, const std::string& sandbox) {
  const std::shared_ptr<Log> log = co_await find(id);
  const uint64_t size = co_await log->size();
  std::optional<Lines> lines;
  co_await readers_.run([&] { lines.emplace(File::to_read(directory(), id), size, sandbox); });
  while (!lines->is_over()) {
    std::string text;
    co_await readers_.run([&] { text = lines->next(); });
    co_await output.write(text);
  }
  co_return size > 0 || !log->is_closed_;
}

Fd Logs::make_draft() const { return open_at(directory(), ".", O_TMPFILE | O_RDWR, 0600); }

Task<> Logs::take_in(const std::string& id, int draft) {
  co_await remove(id);
  co_await writer_of(id).run([&] {
    check(::linkat(AT_FDCWD, path_of_fd(draft).c_str(), directory(), id.c_str(), AT_SYMLINK_FOLLOW),
          "keep the log of " + id);
  });
}

Task<> Logs::remove(const std::string& id) {
  held_.erase(id);
  co_await writer_of(id).run([&] {
    remove_tree_at(directory(), id);
    const std::lock_guard lock(mutex_);
    unlist(id);
  });
}

// The file's time of change tells the next node when it was closed.
void Logs::note_end(const std::string& id) {
  has_closed_one_.set();
  writer_of(id).post([this, id] {
    ::utimensat(directory(), id.c_str(), nullptr, 0);
    note_closed(id);
  });
}

void Logs::note_closed(const std::string& id) {
  struct stat status{};
  if (::fstatat(directory(), id.c_str(), &status, 0) < 0) return;
  const Closed closed{static_cast<double>(status.st_mtim.tv_sec) + status.st_mtim.tv_nsec / 1e9,
                      static_cast<uint64_t>(status.st_blocks) * 512};
  const std::lock_guard lock(mutex_);
  unlist(id);
  closed_[id] = closed;
  by_age_.emplace(closed.at, id);
  closed_bytes_ += closed.bytes;
}

void Logs::unlist(const std::string& id) {
  const auto found = closed_.find(id);
  if (found == closed_.end()) return;
  by_age_.erase({found->second.at, id});
  closed_bytes_ -= found->second.bytes;
  closed_.erase(found);
}

std::optional<std::string> Logs::take_due() {
  const std::lock_guard lock(mutex_);
  if (by_age_.empty()) return std::nullopt;
  auto [at, id] = *by_age_.begin();
  if (at + settings_.keep > unix_now() && closed_bytes_ <= settings_.ended_mb * kMiB) return std::nullopt;
  unlist(id);
  return id;
}

async::Duration Logs::remove_those_due() {
  std::vector<std::string> spared;
  while (const std::optional<std::string> id = take_due()) {
    const auto found = held_.find(*id);
    if (found == held_.end()) {
      writer_of(*id).post([this, id] { ::unlinkat(directory(), id->c_str(), 0); });
    } else if (found->second.lock()->is_closed_) {
      spared.push_back(*id);
    }
  }
  for (const std::string& id : spared) writer_of(id).post([this, id] { note_closed(id); });
  const std::lock_guard lock(mutex_);
  if (!spared.empty()) return {};
  return by_age_.empty() ? async::kForever
                         : async::from_seconds(by_age_.begin()->first + settings_.keep - unix_now());
}

// It begins with a wait, in which whoever needs a closed log can hold that.
Task<> Logs::sweep() {
  std::set<std::string> open;
  for (const auto& [id, log] : held_) {
    if (!log.lock()->is_closed_) open.insert(id);
  }
  try {
    co_await readers_.run([&] {
      for (const std::string& id : names_in(directory())) {
        if (!open.contains(id)) note_closed(id);
      }
    });
  } catch (const Error& error) {
    spdlog::warn("old logs are not removed: {}", error.what());
  }
  const async::Duration interval = async::from_seconds(std::clamp(settings_.keep / 10, 1.0, 10.0));
  while (!is_stopped_.is_set()) {
    has_closed_one_.clear();
    co_await is_stopped_.wait(interval);
    if (is_stopped_.is_set()) break;
    const async::Duration time = remove_those_due();
    co_await has_closed_one_.wait(time);
  }
}

void Logs::stop() {
  is_stopped_.set();
  has_closed_one_.set();
  for (async::Cancellation* const each : running_) each->request();
}

}  // namespace dsec::journal
