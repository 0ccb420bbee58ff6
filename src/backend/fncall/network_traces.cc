#include "backend/fncall/network_traces.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/units.h"

namespace dsec::backend {

NetworkTraces::NetworkTraces(int pidfd) {
  const Fd directory =
      open_at(AT_FDCWD, "/proc/" + std::to_string(pid_of(pidfd)) + "/net", O_PATH | O_DIRECTORY);
  for (const char* name : {"sockstat", "dev", "snmp", "netstat"})
    files_.push_back(open_at(directory.get(), name, O_RDONLY));
  for (const char* name : {"snmp6", "ip6_flowlabel"}) {
    if (exists_at(directory.get(), name)) files_.push_back(open_at(directory.get(), name, O_RDONLY));
  }
  at_first_ = read();
}

std::string NetworkTraces::read() const {
  std::string all;
  for (const Fd& file : files_) {
    std::array<char, 16 * kKiB> buffer;
    const std::string_view text(buffer.data(),
                                check(::pread(file.get(), buffer.data(), buffer.size(), 0), "read counters"));
    // Only the first line of sockstat, the count of sockets, is the namespace's alone.
    all += all.empty() ? text.substr(0, text.find('\n')) : text;
  }
  return all;
}

}  // namespace dsec::backend
