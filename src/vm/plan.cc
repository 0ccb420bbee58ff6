#include "vm/plan.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/sockets.h"
#include "base/units.h"

namespace dsec::vm {

constexpr size_t kFdsInPacket = 16;
constexpr size_t kMostBundleBytes = kMiB;

std::vector<int> numbers_of(std::span<const Fd> fds) {
  std::vector<int> numbers(fds.size());
  std::ranges::transform(fds, numbers.begin(), &Fd::get);
  return numbers;
}

Fd make_memory_file(const char* name, std::string_view contents) {
  Fd file(check(::memfd_create(name, MFD_CLOEXEC), "make a file in memory"));
  write_all(file.get(), contents);
  check(::lseek(file.get(), 0, SEEK_SET), "rewind a file");
  return file;
}

void send_bundle(int socket, std::string_view message, std::vector<int> fds) {
  const Fd text = make_memory_file("bundle", message);
  fds.push_back(text.get());
  for (size_t at = 0; at < fds.size(); at += kFdsInPacket) {
    const size_t count = std::min(kFdsInPacket, fds.size() - at);
    send_packet(socket, at + count < fds.size() ? "+" : ".", std::span(fds).subspan(at, count));
  }
}

Bundle receive_bundle(int socket) {
  Bundle bundle;
  for (std::string mark; mark != ".";) {
    Packet packet = receive_packet(socket, 1);
    if (packet.fds.empty()) throw Error(Code::unavailable, "a VM's plan was cut short");
    std::ranges::move(packet.fds, std::back_inserter(bundle.fds));
    mark = packet.bytes;
  }
  const Fd text = std::move(bundle.fds.back());
  bundle.fds.pop_back();
  bundle.message.resize(
      std::min<size_t>(check(::lseek(text.get(), 0, SEEK_END), "size a plan"), kMostBundleBytes));
  check(::pread(text.get(), bundle.message.data(), bundle.message.size(), 0), "read a VM's plan");
  return bundle;
}

}  // namespace dsec::vm
