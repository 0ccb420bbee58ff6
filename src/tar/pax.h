#pragma once

#include <map>
#include <string_view>

namespace dsec::tar {

inline constexpr size_t kBlock = 512;

using PaxRecords = std::map<std::string_view, std::string_view>;

// The pax records among the header blocks of one member, as exact bytes. libarchive offers them only
// after converting names to the locale's character set and to NFC, and skips malformed ones with a
// mere warning. Throws Code::invalid_archive.
PaxRecords pax_records_in(std::string_view headers);

// The bytes that pax headers, long names and labels take at the start of `headers`.
size_t size_of_prefix_headers(std::string_view headers);

}  // namespace dsec::tar
