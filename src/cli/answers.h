#pragma once

#include <boost/json/value.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/format.h"

// Showing what the node answers.
namespace dsec::cli {

// A member that is text. Null reads as empty.
inline std::string text_at(const boost::json::value& object, std::string_view key) {
  const boost::json::value& member = object.at(key);
  return member.is_null() ? "" : std::string(member.as_string());
}

// The first cell of a row names the item, and is all that --quiet prints.
inline void print_listing(const boost::json::value& items, const ListOptions& options, const Row& heading,
                          Row (*row_of)(const boost::json::value& item)) {
  std::vector<Row> rows;
  if (!options.quiet) rows.push_back(heading);
  for (const boost::json::value& item : items.as_array()) {
    rows.push_back(row_of(item));
    if (options.quiet) rows.back().resize(1);
  }
  print(options.json ? format_json(items) : format_table(rows));
}

// Deletes every target, whatever befalls the others, and prints the member `key` of each answer.
inline int delete_each(const Client& client, const std::vector<std::string>& names,
                       std::string (*target_of)(std::string_view name), std::string_view key) {
  int exit_code = 0;
  std::string deleted;
  for (const std::string& name : names) {
    try {
      deleted += printable(text_at(client.call("DELETE", target_of(name)), key)) + '\n';
    } catch (const Error& error) {
      report(error);
      exit_code = kExitFailure;
    }
  }
  print(deleted);
  return exit_code;
}

}  // namespace dsec::cli
