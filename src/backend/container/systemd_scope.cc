#include "backend/container/systemd_scope.h"

#include <fcntl.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include <chrono>
#include <csignal>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/files.h"

namespace dsec::backend {
namespace {

using namespace std::chrono_literals;

constexpr auto kSystemdPatience = 60s;
constexpr const char* kService = "org.freedesktop.systemd1";

// A connection to systemd's own socket, which root may use with no D-Bus daemon.
class Systemd {
 public:
  Systemd() {
    sd_bus* bus = nullptr;
    require(::sd_bus_new(&bus), "connect");
    bus_.reset(bus);
    require(::sd_bus_set_address(bus, "unix:path=/run/systemd/private"), "connect");
    require(::sd_bus_start(bus), "connect");
  }
  ~Systemd() { ::sd_bus_error_free(&error_); }

  std::string property(const std::string& unit, const char* interface, const char* name) {
    char* text = nullptr;
    require(::sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), &text), name);
    const std::string object = take(text);
    require(
        ::sd_bus_get_property_string(bus_.get(), kService, object.c_str(), interface, name, &error_, &text),
        name);
    return take(text);
  }

  template <typename... Arguments>
  void call(const char* method, const char* types, Arguments... arguments) {
    require(::sd_bus_call_method(bus_.get(), kService, "/org/freedesktop/systemd1",
                                 "org.freedesktop.systemd1.Manager", method, &error_, nullptr, types,
                                 arguments...),
            method);
  }

 private:
  static std::string take(char* text) { return std::unique_ptr<char, void (*)(void*)>(text, ::free).get(); }

  void require(int result, const char* what) const {
    if (result >= 0) return;
    if (error_.message == nullptr) throw system_error(what, -result);
    throw Error(Code::internal, error_.message).within(what);
  }

  std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> bus_{nullptr, ::sd_bus_close_unref};
  sd_bus_error error_{};
};

void start_scope(Systemd& systemd, const std::string& unit, pid_t pid) {
  constexpr int kProperties = 7;
  systemd.call("StartTransientUnit", "ssa(sv)a(sa(sv))", unit.c_str(), "fail", kProperties,  //
               "Description", "s", "Sandboxes of a dsec node",                               //
               "PIDs", "au", 1, static_cast<uint32_t>(pid),                                  //
               "Delegate", "b", 1,                                                           //
               "TasksMax", "t", UINT64_MAX,                                                  //
               "OOMPolicy", "s", "continue",                                                 //
               "CollectMode", "s", "inactive-or-failed",
               // Agents, as PID 1, don't get SIGTERM, and would hold up the host's shutdown.
               "KillSignal", "i", SIGKILL,  //
               0);
}

}  // namespace

// A container may have the host's /run, where its process numbers would mean other processes.
bool host_runs_systemd() {
  return ::sd_booted() > 0 && read_file_at(AT_FDCWD, "/proc/1/comm") == "systemd\n";
}

// Any step can meet a scope that is just ending, or a systemd that is executing itself anew. systemd
// does the move, rather than we, because it then can't take the scope for empty at the same moment.
std::string join_scope(const std::string& unit, pid_t pid,
                       const std::function<std::string(const std::string&)>& subgroup_in) {
  const auto deadline = std::chrono::steady_clock::now() + kSystemdPatience;
  std::string obstacle;
  for (auto pause = 1ms; std::chrono::steady_clock::now() < deadline; pause = std::min(pause * 2, 500ms)) {
    try {
      Systemd systemd;
      const std::string state = systemd.property(unit, "org.freedesktop.systemd1.Unit", "ActiveState");
      if (state == "active") {
        std::string path = systemd.property(unit, "org.freedesktop.systemd1.Scope", "ControlGroup");
        if (path.empty()) throw Error(Code::internal, "it has no cgroup");
        const std::string subgroup = subgroup_in(path);
        systemd.call("AttachProcessesToUnit", "ssau", unit.c_str(), subgroup.c_str(), 1,
                     static_cast<uint32_t>(pid));
        return path;
      }
      obstacle = "it is " + state;
      if (state == "inactive") start_scope(systemd, unit, pid);
    } catch (const Error& error) {
      obstacle = error.what();
    }
    std::this_thread::sleep_for(pause);
  }
  throw Error(Code::internal, "systemd doesn't start " + unit + ": " + obstacle);
}

}  // namespace dsec::backend
