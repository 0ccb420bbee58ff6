#pragma once

#include <fmt/format.h>

#include <array>

#include "base/units.h"
#include "cli/answers.h"

// Quotas and usage, as the columns of a table.
namespace dsec::cli {

inline Row with_quota_heading(Row row) {
  row.insert(row.end(), {"SANDBOXES", "CPUS", "MEMORY", "GPUS", "STORED"});
  return row;
}

// Each cell is USED, USED/LIMIT or LIMIT, by which of the two are not null.
inline Row with_amounts(Row row, const boost::json::value& used, const boost::json::value& quota) {
  for (const std::string name : {"sandboxes", "cpu_cores", "memory_mb", "gpus", "stored_bytes"}) {
    const auto show = [&](const boost::json::value& amount) {
      const auto number = amount.to_number<double>();
      if (name == "memory_mb") return format_bytes(static_cast<uint64_t>(number) * kMiB);
      return name == "stored_bytes" ? format_bytes(static_cast<uint64_t>(number))
                                    : fmt::format("{:.16g}", number);
    };
    std::string cell = used.is_null() ? "" : show(used.at(name));
    if (!quota.is_null() && !quota.at("max_" + name).is_null())
      cell += (cell.empty() ? "" : "/") + show(quota.at("max_" + name));
    row.push_back(cell.empty() ? "-" : cell);
  }
  return row;
}

}  // namespace dsec::cli
