#include "vm/migration.h"

#include <sys/socket.h>

#include <thread>

#include "base/error.h"
#include "base/process.h"
#include "base/sockets.h"
#include "vm/state_file.h"

namespace dsec::vm {
namespace {

Fd begin_migration(Monitor& monitor, const char* command) {
  const boost::json::object capability{{"capability", "x-ignore-shared"}, {"state", true}};
  monitor.call("migrate-set-capabilities", {{"capabilities", boost::json::array{capability}}});
  monitor.call("migrate-set-parameters", {{"max-bandwidth", 1024 * kGiB}});
  auto [ours, theirs] = make_stream_pair();
  monitor.call("getfd", {{"fdname", "state"}}, theirs.get());
  monitor.call(command, {{"uri", "fd:state"}});
  return std::move(ours);
}

}  // namespace

std::string migrate_out(Monitor& monitor) {
  std::string devices;
  std::string buffer(256 * kKiB, '\0');
  for (const Fd stream = begin_migration(monitor, "migrate");
       devices.size() < kMostDeviceBytes && wait_readable(stream.get(), Monitor::kPatience);) {
    const size_t count = read_some(stream.get(), buffer);
    if (count == 0) break;
    devices.append(buffer, 0, count);
  }
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    boost::json::object state = monitor.call("query-migrate").as_object();
    if (state["status"] == "completed") return devices;
    if (state["status"] != "failed") continue;
    const auto* const reason = state["error-desc"].if_string();
    throw Error(Code::internal,
                "save its devices: " + std::string(reason != nullptr ? *reason : "QEMU failed"));
  }
}

// If QEMU can't load them it ends, and says why on the console.
void migrate_in(Monitor& monitor, std::string_view devices) {
  const Fd stream = begin_migration(monitor, "migrate-incoming");
  ::send(stream.get(), devices.data(), devices.size(), MSG_NOSIGNAL);
}

}  // namespace dsec::vm
