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

// The member `labels`, as "a=1,b=2".
inline std::string labels_at(const boost::json::value& object) {
  std::string labels;
  for (const auto& label : object.at("labels").as_object())
    labels.append(labels.empty() ? "" : ",")
        .append(label.key())
        .append("=")
        .append(label.value().as_string());
  return labels;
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

// Makes the call for every name, whatever befalls the others, and prints the member `key` of each answer.
int call_for_each(const std::vector<std::string>& names, std::string_view key, const auto& call) {
  int exit_code = 0;
  std::string done;
  for (const std::string& name : names) {
    try {
      done += printable(text_at(call(name), key)) + '\n';
    } catch (const Error& error) {
      report(error);
      exit_code = kExitFailure;
    }
  }
  print(done);
  return exit_code;
}

}  // namespace dsec::cli
