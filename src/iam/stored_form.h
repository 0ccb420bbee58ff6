#pragma once

#include <string>
#include <string_view>

#include "iam/directory.h"

// A record as a key and a JSON value, which any ordered store can hold.
namespace dsec::iam {

std::string stored_key(const Record& record);  // KIND PROJECT KEY
std::string stored_value(const Record& record);

Record parse_stored(std::string_view key, std::string_view value);  // Throws Code::unreadable_data.

// What leaves the directory with just these records, and the root.
Change change_to(const Directory& directory, std::vector<Record> records);

}  // namespace dsec::iam
