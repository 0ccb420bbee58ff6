#include "backend/container/traces.h"

#include "base/observation.h"

namespace dsec::backend {

Traces read_traces(const Cgroups& cgroups, const std::string& id) {
  Traces traces{.memory_kills = cgroups.memory(id).kills(),
                .has_reached_process_limit = cgroups.has_reached_process_limit(id)};
  for (const pid_t pid : cgroups.commands(id)) {
    if (traces.processes.size() == Traces::kMostProcesses) {
      ++traces.unlisted_processes;
    } else if (auto process = describe_process(pid)) {
      traces.processes.push_back(std::move(*process));
    }
  }
  return traces;
}

}  // namespace dsec::backend
