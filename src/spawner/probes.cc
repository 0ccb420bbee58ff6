#include "spawner/probes.h"

#include <fcntl.h>
#include <linux/keyctl.h>
#include <netinet/in.h>
#include <pty.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "base/accounts.h"
#include "base/error.h"
#include "base/files.h"
#include "base/units.h"

namespace dsec::spawner {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw Error(Code::missing_feature, otherwise);
}

void pass_a_line(int from, int to) {
  write_all(from, "line\n");
  std::string line(5, '\0');
  read_full(to, line);
  require(line == "line\n", "what was read is not what was written");
}

// overlayfs lacks O_TMPFILE before Linux 6.10.
Fd make_nameless_file() {
  Fd file = open_at(AT_FDCWD, "dsec-probe-file", O_RDWR | O_CREAT | O_EXCL, 0600);
  check(::unlink("dsec-probe-file"), "remove a file");
  return file;
}

void write_as_mapped_root() {
  const std::string map = read_file_at(AT_FDCWD, "/proc/self/uid_map");
  require(map.find(std::to_string(kFirstHostId)) != std::string::npos, "root is the host's root");
  const Fd written = make_nameless_file();
  pass_a_line(written.get(), open_at(AT_FDCWD, path_of_fd(written.get()), O_RDONLY).get());
}

// Page cache counts too, and the kernel can drop that with no kill to alarm the host's operator.
void exceed_memory() {
  constexpr size_t kSize = 64 * kMiB;
  const size_t page = ::getpagesize();
  const Fd holes = make_nameless_file();
  check(::ftruncate(holes.get(), kSize), "make a sparse file");
  void* const start = ::mmap(nullptr, kSize, PROT_READ, MAP_SHARED, holes.get(), 0);
  if (start == MAP_FAILED) throw system_error("map a file");
  for (size_t at = 0; at < kSize; at += page) static_cast<volatile char*>(start)[at];
  std::vector<unsigned char> resident(kSize / page);
  check(::mincore(start, kSize, resident.data()), "count pages");
  const size_t held = page * std::ranges::count_if(resident, [](unsigned char flags) { return flags & 1; });
  require(held <= kSize / 2, "a command held twice its memory limit");
}

// A child counts until it is waited for.
void exceed_processes() {
  for (int children = 0; children < 32; ++children) {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(0);
    if (child < 0 && errno == EAGAIN && children > 0) return;
    check(child, "fork");
  }
  require(false, "a command started 32 processes, far past its limit");
}

// A quarter of a core gives this much time in no less than four periods, two of them whole.
void exceed_cpu() {
  const auto began = std::chrono::steady_clock::now();
  for (const std::clock_t end = std::clock() + CLOCKS_PER_SEC / 10; std::clock() < end;) continue;
  require(std::chrono::steady_clock::now() - began > std::chrono::milliseconds(150),
          "a command ran at full speed, far past its CPU limit");
}

void exceed_disk() {
  const Fd file = make_nameless_file();
  require(::fallocate(file.get(), 0, 0, 32 * kMiB) < 0 && errno == ENOSPC,
          "a command took twice its disk limit");
}

void use_terminal() {
  int keyboard = -1;
  int device = -1;
  check(::openpty(&keyboard, &device, nullptr, nullptr, nullptr), "open a terminal");
  pass_a_line(keyboard, device);
}

void use_loopback() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const Fd server(check(::socket(AF_INET, SOCK_STREAM, 0), "make a socket"));
  const Fd client(check(::socket(AF_INET, SOCK_STREAM, 0), "make a socket"));
  check(::bind(server.get(), name, size), "bind to 127.0.0.1");
  check(::listen(server.get(), 1), "listen");
  check(::getsockname(server.get(), name, &size), "find the port");
  check(::connect(client.get(), name, size), "connect to 127.0.0.1");
  pass_a_line(client.get(), Fd(check(::accept(server.get(), nullptr, nullptr), "accept")).get());
}

// Unfiltered, this call changes nothing, and fails with ENOKEY.
void make_refused_call() {
  const long result = ::syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_THREAD_KEYRING, 0);
  require(result < 0 && errno == EPERM, "a forbidden system call reached the kernel");
}

constexpr std::pair<std::string_view, void (*)()> kProbes[] = {{"command", write_as_mapped_root},
                                                               {"memory", exceed_memory},
                                                               {"pids", exceed_processes},
                                                               {"cpu", exceed_cpu},
                                                               {"disk", exceed_disk},
                                                               {"terminal", use_terminal},
                                                               {"loopback", use_loopback},
                                                               {"seccomp", make_refused_call}};

}  // namespace

int run_probe(std::string_view name) {
  try {
    const auto* const probe = std::ranges::find(kProbes, name, [](const auto& pair) { return pair.first; });
    require(probe != std::end(kProbes), "no such probe");
    probe->second();
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, std::string(error.what()) + "\n");
    return EXIT_FAILURE;
  }
}

}  // namespace dsec::spawner
