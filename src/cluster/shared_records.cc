#include "cluster/shared_records.h"

#include <ranges>
#include <set>

#include "iam/stored_form.h"

namespace dsec::cluster {

using async::Task;

std::vector<Etcd::Transaction> transactions_for(const iam::Change& change) {
  std::vector<Etcd::Transaction> transactions;
  std::set<std::string> written;  // etcd refuses a transaction that has a key twice.
  size_t bytes = 0;
  const auto add = [&](const iam::Record& record, bool is_put) {
    Etcd::Transaction::Write write{kRecordKeys + iam::stored_key(record)};
    if (!written.insert(write.key).second) return;
    if (is_put) write.value = iam::stored_value(record);
    bytes += write.key.size() + write.value.value_or("").size();
    if (transactions.empty() || bytes > Etcd::Transaction::kMostBytes ||
        transactions.back().writes.size() == Etcd::Transaction::kMostWrites) {
      transactions.push_back({.writes = {{kRecordsVersionKey, ""}}});
      bytes = 0;
    }
    transactions.back().writes.push_back(std::move(write));
  };
  for (const iam::Record& record : std::views::reverse(change.put)) add(record, true);
  std::vector<iam::Record> removed = change.removed;
  // Tokens are the last kind, and a project's path sorts before those under it.
  std::ranges::sort(removed, std::greater(), [](const iam::Record& record) {
    return std::pair(record.index(), iam::stored_key(record));
  });
  for (const iam::Record& record : removed) add(record, false);
  return transactions;
}

Task<int64_t> SharedRecords::catch_up() {
  const std::string key = kRecordsVersionKey;
  try {
    co_await roster_.catch_up_with(key);
  } catch (const Error& error) {
    throw Error(Code::unavailable, error.what()).within("projects and tokens can't be changed now");
  }
  co_return roster_.records_version();
}

Task<bool> SharedRecords::write(const iam::Change& change, int64_t version) {
  std::vector<Etcd::Transaction> transactions = transactions_for(change);
  if (!transactions.empty()) transactions.front().unchanged.emplace_back(kRecordsVersionKey, version);
  try {
    for (const Etcd::Transaction& transaction : transactions) {
      const bool is_done = co_await roster_.commit(transaction);
      if (!is_done) co_return false;
    }
  } catch (const Error& error) {
    throw Error(Code::unavailable, error.what()).within("the change may or may not have been made");
  }
  co_return true;
}

}  // namespace dsec::cluster
