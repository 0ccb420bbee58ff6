#pragma once

#include <sys/mman.h>

#include <random>
#include <string>

#include "base/fd.h"

namespace dsec::store {

inline std::string noise(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

inline Fd file_of(const std::string& contents) {
  Fd file(::memfd_create("test", MFD_CLOEXEC));
  write_all(file.get(), contents);
  return file;
}

}  // namespace dsec::store
