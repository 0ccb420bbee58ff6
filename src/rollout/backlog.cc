#include "rollout/backlog.h"

#include <spdlog/spdlog.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "base/units.h"
#include "codec/json.h"
#include "rollout/results.h"
#include "store/cipher.h"
#include "store/parallel.h"

namespace dsec::rollout {
namespace {

using async::Task;

constexpr std::string_view kBacklogFormat = "1 ";
constexpr size_t kNonceBytes = 16;
constexpr size_t kBacklogHeadBytes = kBacklogFormat.size() + 2 * kNonceBytes + 1;
constexpr uint64_t kMostBacklogBytes = 64 * kMiB;
constexpr size_t kCopiesAtOnce = 32;

std::string backlog_key_of(const Record& record) {
  return Results::directory_of(Results::kBacklog, record.job) + '/' + Results::tag_of(record.spec.name);
}

}  // namespace

Task<> Backlog::add(std::span<const Record> records) {
  co_await calls_.run([&] {
    store::in_parallel(records.size(), kCopiesAtOnce, [&](size_t index) {
      const std::string head = std::string(kBacklogFormat) + random_hex(kNonceBytes) + '\n';
      std::string bytes = boost::json::serialize(object_of(records[index]));
      store::apply_cipher(secret_, head, bytes);
      objects_->put(backlog_key_of(records[index]), head + bytes);
    });
  });
}

Task<> Backlog::remove(const Record& record) {
  co_await calls_.run([&] { objects_->remove(backlog_key_of(record)); });
}

std::optional<Record> Backlog::read(const JobName& job, const std::string& key) {
  std::optional<std::string> bytes = objects_->get(key, kMostBacklogBytes);
  if (!bytes) return std::nullopt;
  if (!bytes->starts_with(kBacklogFormat) && bytes->size() > 1 && (*bytes)[1] == ' ')
    throw Error(Code::unreadable_data, key + " in the store is of a later format; use a newer dsec");
  try {
    const std::string head = bytes->substr(0, kBacklogHeadBytes);
    store::apply_cipher(secret_, head, bytes->erase(0, kBacklogHeadBytes));
    return record_from(job, boost::json::parse(*bytes, {}, codec::kDeepJson).as_object());
  } catch (const std::exception&) {
    spdlog::warn("passing over the rollout {} in the store, which is damaged or of another cluster", key);
    return std::nullopt;
  }
}

Task<std::optional<Record>> Backlog::find(const Record& namesake) {
  std::optional<Record> copy;
  co_await calls_.run([&] { copy = read(namesake.job, backlog_key_of(namesake)); });
  co_return copy;
}

Task<std::vector<Record>> Backlog::of(const JobName& job) {
  std::vector<Record> records;
  co_await calls_.run([&] {
    const std::vector<store::Listed> listed = objects_->list(Results::directory_of(Results::kBacklog, job));
    records.resize(listed.size());
    store::in_parallel(listed.size(), kCopiesAtOnce, [&](size_t index) {
      records[index] = read(job, listed[index].key).value_or(Record());
    });
    std::erase_if(records, [](const Record& record) { return record.id.empty(); });
    std::ranges::sort(records, {}, &Record::submitted_at);
  });
  co_return records;
}

}  // namespace dsec::rollout
