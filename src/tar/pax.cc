#include "tar/pax.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dsec::tar {
namespace {

Error malformed() { return {Code::invalid_archive, "the archive is damaged: a pax header is malformed"}; }

size_t size_field_of(std::string_view header) {
  std::string_view field = header.substr(124, 12);
  field.remove_prefix(std::min(field.find_first_not_of(' '), field.size()));
  const auto size = parse_number<size_t>(field.substr(0, field.find_first_not_of("01234567")), 8);
  if (!size) throw malformed();
  return *size;
}

// Each record is "LENGTH KEY=VALUE\n", and LENGTH counts all of it.
void parse(std::string_view body, PaxRecords& records) {
  while (!body.empty()) {
    const size_t space = body.find(' ');
    const auto length = parse_number<size_t>(body.substr(0, space));
    if (space == std::string_view::npos || !length || *length > body.size() || *length < space + 2 ||
        body[*length - 1] != '\n') {
      throw malformed();
    }
    const std::string_view record = body.substr(space + 1, *length - space - 2);
    const size_t equals = record.find('=');
    if (equals == std::string_view::npos) throw malformed();
    records[record.substr(0, equals)] = record.substr(equals + 1);
    body.remove_prefix(*length);
  }
}

// Visits the headers that come before a member's own, and returns the bytes that they take.
template <typename Visit>
size_t for_each_prefix_header(std::string_view headers, Visit visit) {
  constexpr size_t kTypeAt = 156;
  constexpr std::string_view kPrefixTypes = "xXgLKAV";
  std::string_view rest = headers;
  while (rest.size() >= kBlock && kPrefixTypes.find(rest[kTypeAt]) != std::string_view::npos) {
    const size_t size = rest[kTypeAt] == 'V' ? 0 : size_field_of(rest);
    visit(rest[kTypeAt], rest.substr(kBlock, size));
    rest.remove_prefix(std::min(rest.size(), kBlock + (size + kBlock - 1) / kBlock * kBlock));
  }
  return headers.size() - rest.size();
}

}  // namespace

PaxRecords pax_records_in(std::string_view headers) {
  PaxRecords records;
  for_each_prefix_header(headers, [&](char type, std::string_view body) {
    if (type == 'x' || type == 'X') parse(body, records);
  });
  return records;
}

size_t size_of_prefix_headers(std::string_view headers) {
  return for_each_prefix_header(headers, [](char /*type*/, std::string_view /*body*/) {});
}

}  // namespace dsec::tar
