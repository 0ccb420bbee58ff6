#include "node/recovery.h"

#include <spdlog/spdlog.h>

#include <set>

namespace dsec::node {

bool attempt(const std::string& id, const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const std::exception& error) {
    spdlog::error("{}: {}; the node's next start will try again", id, error.what());
    return false;
  }
}

std::vector<Survivor> recover(Records& records, backend::Backend& backend, Tally& tally) {
  const std::vector<std::string> on_host = backend.ids();
  std::set<std::string> remains(on_host.begin(), on_host.end());
  std::vector<Survivor> survivors;
  std::vector<Record> lost;
  for (Record& record : records.without_end()) {
    remains.erase(record.id);
    attempt(record.id, [&] {
      auto instance = backend.adopt(record.id, record.image_digests, record.spec.limits());
      if (instance) return survivors.push_back({record, std::move(instance)});
      lost.push_back(record);
      remains.insert(record.id);
    });
  }
  for (const std::string& id : remains) attempt(id, [&] { backend.remove(id); });
  for (Record& record : lost) {
    const char* const why =
        record.created_at < booted_at() ? "the host was rebooted" : "it ended while the node was down";
    const End& end = record.end.emplace(End{EndReason::lost, why, unix_now()});
    if (attempt(record.id, [&] { records.set_end(record.id, end); })) tally.note_end(record);
  }
  if (!survivors.empty() || !lost.empty()) {
    spdlog::info("adopted {} sandboxes; {} were lost", survivors.size(), lost.size());
  }
  return survivors;
}

}  // namespace dsec::node
