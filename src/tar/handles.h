#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>
#include <new>
#include <string>

namespace dsec::tar {

struct Free {
  void operator()(archive* handle) const { archive_free(handle); }
  void operator()(archive_entry* entry) const { archive_entry_free(entry); }
};

template <typename Handle>
std::unique_ptr<Handle, Free> own(Handle* handle) {
  if (handle == nullptr) throw std::bad_alloc();
  return std::unique_ptr<Handle, Free>(handle);
}

inline std::string reason_of(archive* handle) {
  const char* const reason = archive_error_string(handle);
  return reason != nullptr ? reason : "unknown error";
}

// Puts this thread in the "C" locale. libarchive can convert nothing but ASCII there, and writes the
// other names as they are.
class PlainLocale {
 public:
  PlainLocale() = default;
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;
  ~PlainLocale() { ::freelocale(::uselocale(previous_)); }

 private:
  locale_t previous_ = ::uselocale(::newlocale(LC_ALL_MASK, "C", nullptr));
};

}  // namespace dsec::tar
