#include "journal/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/text.h"
#include "journal/logs.h"

namespace dsec::journal {
namespace {

using async::Task;

constexpr std::chrono::milliseconds kHangupCheck(250);

// These come before anything has been done.
bool is_refusal(const Error& error) {
  constexpr std::array kCodes{Code::invalid_argument,  Code::unsupported,     Code::limit_exceeded,
                              Code::permission_denied, Code::unauthenticated, Code::quota_exceeded,
                              Code::image_not_found,   Code::overloaded};
  return error.fault() != Fault::sandbox && std::ranges::count(kCodes, error.code()) > 0;
}

Error result_not_kept(const std::string& key, std::string_view full) {
  return {Code::result_dropped,
          fmt::format("the key {} has run, but {} was full, and its result was not kept", quote(key), full)};
}

}  // namespace

struct Log::Tail {
  int directory;
  std::string name;
  uint64_t size = 0;
  uint64_t dropped = 0;

  uint64_t append(std::span<const Record> records) {
    const File file = File::to_write(directory, name);
    const uint64_t at = file.append(size, records);
    if (dropped > 0) file.set_dropped(dropped);
    return at;
  }

  void drop_one() try {
    ++dropped;
    append({});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next write that succeeds has the count.
  }
};

Log::Log(Logs& all, std::string id, bool is_new)
    : all_(all),
      id_(std::move(id)),
      thread_(all.writer_of(id_)),
      tail_(new Tail{all.directory(), id_}),
      is_loaded_(is_new) {}

Log::~Log() { all_.forget(id_); }

Task<> Log::load() {
  if (is_loaded_) co_return;
  const auto turn = co_await loading_.enter();
  if (is_loaded_) co_return;
  File::Survey found;
  co_await thread_.run([&] {
    found = File::to_read(tail_->directory, id_).survey();
    if (found.size > 0) File::to_write(tail_->directory, id_).cut_to(found.size);
    tail_->size = found.size;
    tail_->dropped = found.dropped;
  });
  bytes_ = found.size;
  for (Place& place : found.places) {
    last_number_ = place.number;
    if (!place.key || place.is_refusal) continue;
    const std::string key = *std::exchange(place.key, std::nullopt);
    keys_[key] = {place, place.end != 0};
  }
  is_loaded_ = true;
}

bool Log::has_room_for(uint64_t bytes) const { return bytes_ + bytes <= all_.settings().size_mb * kMiB; }

// The last eighth is for entries without their contents.
bool Log::has_room_for_contents(uint64_t bytes) const {
  return has_room_for(bytes + all_.settings().size_mb * kMiB / 8);
}

Record Log::fit(uint64_t number, const auto& half) {
  Record record = record_of(number, half, true);
  if (!has_room_for_contents(record.size())) record = record_of(number, half, false);
  bytes_ += record.size();
  return record;
}

void Log::count_as_dropped() {
  thread_.post([tail = tail_] { tail->drop_one(); });
}

Task<uint64_t> Log::append(std::span<const Record> records) {
  uint64_t at = 0;
  co_await thread_.run([&] { at = tail_->append(records); });
  co_return at;
}

// Most operations are over at once, and their two records then take one write and one thread's waking.
uint64_t Log::begin(Operation operation) {
  if (is_closed_) return 0;
  if (!has_room_for(kKiB)) return count_as_dropped(), 0;
  const auto beginning = unwritten_[++last_number_] =
      std::make_shared<Beginning>(Beginning{std::move(operation)});
  beginning->record = fit(last_number_, beginning->operation);
  all_.write_soon(id_);
  return last_number_;
}

void Log::write_beginnings() {
  for (auto& [number, beginning] : std::exchange(unwritten_, {})) {
    thread_.post([tail = tail_, held = std::move(beginning)] {
      try {
        tail->append({&held->record, 1});
      } catch (const Error&) {
        tail->drop_one();
      }
    });
  }
}

Task<> Log::end(uint64_t number, const Outcome& outcome) {
  if (number == 0) co_return;
  const auto beginning = unwritten_.extract(number);
  std::vector<Record> records;
  if (beginning) records.push_back(std::move(beginning.mapped()->record));
  records.push_back(fit(number, outcome));
  try {
    co_await append(records);
  } catch (const Error&) {
    if (beginning) count_as_dropped();  // Otherwise it shows as unfinished.
  }
}

Task<> Log::add(const Operation& operation, const Outcome& outcome) {
  const uint64_t number = ++last_number_;
  const std::array records{record_of(number, operation, true), record_of(number, outcome, true)};
  const uint64_t size = records[0].size() + records[1].size();
  if (operation.key && (!has_room_for(size) || keys_.size() >= kMostKeys))
    throw Error(Code::limit_exceeded, "the log is full");
  const uint64_t end = co_await append(records);
  bytes_ += size;
  if (operation.key)
    keys_[*operation.key] = {{number, end - records[0].size(), end, {}, operation.fingerprint}, true};
}

Task<std::shared_ptr<const Outcome>> Log::recall(const std::string& key, uint64_t at) {
  const auto outcome = std::make_shared<Outcome>();
  if (at != 0)
    co_await thread_.run([&] { *outcome = File::to_read(tail_->directory, id_).read_outcome(at); });
  if (at != 0 && (outcome->error || outcome->is_whole())) co_return outcome;
  throw result_not_kept(key, at == 0 ? "the node's disk" : "the sandbox's log");
}

Task<std::shared_ptr<const Outcome>> Log::once(const Operation& operation, const Work& work,
                                               const async::Cancellation& hangup) {
  const std::string& key = operation.key.value();
  for (auto found = keys_.find(key); found != keys_.end(); found = keys_.find(key)) {
    if (found->second.place.fingerprint != operation.fingerprint)
      throw Error(Code::invalid_argument, "the key " + quote(key) + " was used with other arguments");
    const std::shared_ptr<Run> other = found->second.run;
    if (!other && found->second.has_ended) co_return co_await recall(key, found->second.place.end);
    if (!other) break;
    while (!other->is_over.is_set() && !hangup.is_requested()) co_await other->is_over.wait(kHangupCheck);
    if (other->outcome) co_return other->outcome;
    if (hangup.is_requested()) throw async::client_hung_up();
  }
  if (keys_.size() >= kMostKeys && !keys_.contains(key))
    throw Error(Code::limit_exceeded, fmt::format("a sandbox has at most {} keys", kMostKeys));

  Keyed& keyed = keys_[key];
  keyed.place.fingerprint = operation.fingerprint;
  const auto own = keyed.run = std::make_shared<Run>();
  const auto outcome = std::make_shared<Outcome>();
  try {
    co_await run(operation, work, keyed, *outcome);
  } catch (const std::exception&) {
    outcome->error = current_error();
    outcome->is_refusal = true;
  }
  if (keyed.has_ended) own->outcome = outcome;
  keyed.run.reset();
  if (outcome->is_refusal) keys_.erase(key);
  own->is_over.set();
  co_return outcome;
}

// Throws only if the work was not begun.
Task<> Log::run(const Operation& operation, const Work& work, Keyed& keyed, Outcome& outcome) {
  const bool is_repeat = keyed.place.number != 0;
  const bool is_recorded = is_repeat || !is_closed_;
  if (is_recorded && !is_repeat) {
    keyed.place.number = ++last_number_;
    const Record record = fit(keyed.place.number, operation);
    keyed.place.beginning = co_await append({&record, 1});
  }
  try {
    Logs::Running running(all_);
    co_await work(is_repeat, outcome, running.stop);
  } catch (const std::exception&) {
    outcome.error = current_error();
  }
  outcome.duration = unix_now() - operation.at;
  const bool is_cut_off =
      outcome.error && (outcome.error->code() == Code::unavailable || all_.is_stopped_.is_set());
  const bool is_refused = outcome.error && is_refusal(*outcome.error);
  if (is_cut_off || (is_refused && is_repeat)) co_return;
  outcome.is_refusal = is_refused || !is_recorded;
  if (!is_recorded) co_return;
  const Record record = fit(keyed.place.number, outcome);
  try {
    keyed.place.end = co_await append({&record, 1});
  } catch (const Error&) {
    // This node still knows that it has run. But no client may build on a result that the log lacks.
    if (!outcome.error) {
      outcome = {};
      outcome.error = result_not_kept(operation.key.value(), "the node's disk");
    }
  }
  keyed.has_ended = !outcome.is_refusal;
}

std::vector<std::string> Log::keys() const {
  std::map<uint64_t, const std::string*> by_number;
  for (const auto& [key, keyed] : keys_) {
    if (keyed.place.beginning != 0) by_number[keyed.place.number] = &key;
  }
  std::vector<std::string> found;
  found.reserve(by_number.size());
  for (const auto& [number, key] : by_number) found.push_back(*key);
  return found;
}

std::vector<std::string> Log::unfinished_keys() const {
  std::vector<std::string> found = keys();
  std::erase_if(found, [this](const std::string& key) { return keys_.at(key).has_ended; });
  return found;
}

Task<Entry> Log::read(const std::string& key, uint64_t most_kept) {
  const Place place = keys_.at(key).place;
  Entry entry;
  co_await thread_.run([&] { entry = File::to_read(tail_->directory, id_).read(place, most_kept); });
  co_return entry;
}

Task<uint64_t> Log::size() {
  write_beginnings();
  uint64_t found = 0;
  co_await thread_.run([&] { found = tail_->size; });
  co_return found;
}

void Log::close() {
  if (!std::exchange(is_closed_, true) && !(is_loaded_ && is_empty())) all_.note_end(id_);
}

}  // namespace dsec::journal
