#include "node/executables.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "base/error.h"
#include "base/fd.h"

namespace dsec::node {
namespace {

constexpr size_t kHeadBytes = 256;  // As much as the kernel reads of a script.

std::string bytes_at(int file, uint64_t offset, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(
      check(::pread(file, bytes.data(), most, static_cast<off_t>(offset % INT64_MAX)), "read an image"));
  return bytes;
}

template <typename Header>
Header header_at(int file, uint64_t offset) {
  Header header{};
  const std::string bytes = bytes_at(file, offset, sizeof header);
  std::memcpy(&header, bytes.data(), bytes.size());
  return header;
}

}  // namespace

std::optional<std::string> interpreter_of(int file) {
  const std::string head = bytes_at(file, 0, kHeadBytes);
  if (head.starts_with("#!")) {
    const size_t begin = head.find_first_not_of(" \t", 2);
    if (begin == std::string::npos || head[begin] == '\n') return std::nullopt;
    return head.substr(begin, head.find_first_of(" \t\n", begin) - begin);
  }
  const auto own = header_at<Elf64_Ehdr>(open_at(AT_FDCWD, "/proc/self/exe", O_RDONLY).get(), 0);
  const auto program = header_at<Elf64_Ehdr>(file, 0);
  if (!head.starts_with(ELFMAG) || program.e_ident[EI_CLASS] != ELFCLASS64 ||
      program.e_machine != own.e_machine) {
    return std::nullopt;
  }
  for (size_t i = 0; i < program.e_phnum; ++i) {
    const auto segment = header_at<Elf64_Phdr>(file, program.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type != PT_INTERP) continue;
    const std::string path = bytes_at(file, segment.p_offset, PATH_MAX);
    return path.substr(0, path.find('\0'));
  }
  return "";
}

}  // namespace dsec::node
