#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "target.h"

namespace dsec::fuzz {

void report(const char* property, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
  std::abort();
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

Fd file_of(std::string_view contents) {
  Fd file(check(::memfd_create("fuzz", MFD_CLOEXEC), "make a file"));
  write_all(file.get(), contents);
  return file;
}

std::string waiting_in(int socket) {
  std::string all;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = ::recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;)
    all.append(buffer.data(), count);
  return all;
}

}  // namespace dsec::fuzz

// With DSEC_FUZZ_SEEDS set, it first writes the seeds into that directory.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  ::signal(SIGPIPE, SIG_IGN);
  const char* const directory = std::getenv("DSEC_FUZZ_SEEDS");
  if (directory == nullptr) return 0;
  for (int number = 0; const std::string& seed : dsec::fuzz::seeds()) {
    std::ofstream(directory + ("/seed-" + std::to_string(++number)), std::ios::binary) << seed;
    REQUIRE(dsec::fuzz::examine(seed));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dsec::fuzz::examine({reinterpret_cast<const char*>(data), size});
  return 0;
}
