#pragma once

#include <string>

#include "sql/database.h"

namespace dsec::node {

// Makes the tables of node.db, or brings them to today's format. Refuses a newer one, which it leaves as it
// is.
void prepare_schema(sql::Database& database, const std::string& path);

}  // namespace dsec::node
