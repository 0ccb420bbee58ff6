#include "node/recovery.h"

#include <spdlog/spdlog.h>

#include <set>

namespace dsec::node {

std::vector<Survivor> recover(Records& records, backend::Backend& backend) {
  const std::vector<std::string> on_host = backend.ids();
  std::set<std::string> remains(on_host.begin(), on_host.end());
  std::vector<Survivor> survivors;
  std::vector<std::string> lost;
  for (Record& record : records.without_end()) {
    if (auto instance = backend.adopt(record.id, record.image_digests)) {
      remains.erase(record.id);
      survivors.push_back({std::move(record), std::move(instance)});
    } else {
      lost.push_back(record.id);
    }
  }
  for (const std::string& id : remains) {
    try {
      backend.remove(id);
    } catch (const Error& error) {
      spdlog::error("{}: {}", id, error.what());
    }
  }
  for (const std::string& id : lost) {
    records.set_end(id, {EndReason::lost, "it ended while the node was down", unix_now()});
  }
  if (!survivors.empty() || !lost.empty()) {
    spdlog::info("adopted {} sandboxes; {} were lost", survivors.size(), lost.size());
  }
  return survivors;
}

}  // namespace dsec::node
