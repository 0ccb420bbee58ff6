#include "backend/fncall/interpreter.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/files.h"
#include "base/text.h"
#include "gpu/inventory.h"

namespace dsec::backend {
namespace {

constexpr std::string_view kWarmPython =
#include "warm_python.inc"
    ;

constexpr const char* kHookDirectory = "dsec";  // In /dev.
constexpr std::chrono::seconds kImportPatience(120);
constexpr uint64_t kInterpreterBytes = 4 * kGiB;
constexpr uint64_t kInterpreterProcesses = 4096;

// Python imports `sitecustomize` as it starts, before it has looked at its program.
void install_hook(int dev, Program& program) {
  const Fd directory = ensure_directory_at(dev, kHookDirectory, 0755);
  const Fd file = open_at(directory.get(), "sitecustomize.py", O_WRONLY | O_CREAT | O_EXCL, 0444);
  write_all(file.get(), kWarmPython);
  const auto [path, is_new] = program.env.try_emplace("PYTHONPATH");
  path->second.insert(0, fmt::format("/dev/{}{}", kHookDirectory, is_new ? "" : ":"));
}

// A fork can reach this root through /proc/self/exe, and must not leave anything there for the next.
void seal_root(int root) {
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY};
  check(::mount_setattr(root, "", AT_EMPTY_PATH, &attributes, sizeof attributes), "make a root read-only");
}

}  // namespace

Interpreter::Interpreter(const LaneSite& site, const Cgroups& cgroups, const Warmth& warmth)
    : group_(cgroups), room_(site, group_) {
  Program program = warmth.program;
  install_hook(room_.dev.get(), program);
  seal_root(room_.root.get());
  room_.set_limits({.memory_bytes = kInterpreterBytes, .processes = kInterpreterProcesses});
  room_.open({.kind = spawner::Room::Kind::interpreter, .interpreter = site.spell_out(std::move(program))});
  const std::string imports = fmt::format("import {}", fmt::join(warmth.imports, " "));
  ::send(room_.channel.get(), imports.data(), imports.size(), MSG_NOSIGNAL);  // It may have failed already.
}

Interpreter::~Interpreter() {
  room_.channel.reset();
  try {
    for (const pid_t pid : group_.members()) ::kill(pid, SIGKILL);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it ends with its lane.
  }
}

std::string Interpreter::await_warmth() const {
  if (!room_.site.interruption.wait({room_.channel.get()}, kImportPatience)[0])
    return fmt::format("its imports took over {} s", kImportPatience.count());
  try {
    return receive_frame(room_.channel.get(), wire::Type::done).bytes;
  } catch (const Error& error) {
    if (error.code() != Code::internal) return error.what();
    std::array<char, 200> said{};
    const ssize_t size = std::max<ssize_t>(::read(room_.error_output.get(), said.data(), said.size()), 0);
    return "it ended as it started, and said " + quote(std::string_view(said.data(), size));
  }
}

void Interpreter::fork_into(Room& cell, const std::vector<Fd>& from_init) const {
  std::vector<int> fds;
  for (const Fd& fd : std::span(from_init).subspan(spawner::kCellChannel)) fds.push_back(fd.get());
  for (const int fd : cell.programs_fds()) fds.push_back(fd);
  send_packet(room_.channel.get(), "fork", fds);
  cell.programs_own.clear();
}

std::string Interpreter::order_for(const Run& run) {
  std::string order = run.files->size() > 1 ? "look" : "run";
  if (run.limits.gpu == nullptr) return order;
  for (const auto& [name, value] : run.limits.gpu->env) order += fmt::format("{}{}={}", '\0', name, value);
  return order;
}

}  // namespace dsec::backend
