#include "e2b/account_file.h"

#include <fmt/format.h>

#include "base/text.h"

namespace dsec::e2b {

std::string AccountFile::Row::line() const {
  return fmt::format("{}::{}:{}::{}\n", name, id, group_id, home);
}

AccountFile::AccountFile(std::string_view text) {
  constexpr size_t kLongestName = 256;
  constexpr size_t kLongestHome = 4095;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3 || fields[0].empty() || fields[0].size() > kLongestName) continue;
    const auto id = parse_number<uint32_t>(fields[2]);
    if (!id) continue;
    Row row{std::string(fields[0]), std::to_string(*id)};
    if (fields.size() > 5 && fields[5].size() <= kLongestHome) {
      row.group_id = std::to_string(parse_number<uint32_t>(fields[3]).value_or(0));
      row.home = fields[5];
    }
    rows_.emplace(row.id, row);
    if (!parse_number<uint32_t>(row.name)) rows_.emplace(row.name, row);
  }
}

}  // namespace dsec::e2b
