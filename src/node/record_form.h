#pragma once

#include <boost/json/object.hpp>

#include "node/record.h"
#include "sql/database.h"

// A record as a row of node.db, and as it travels to another node.
namespace dsec::node {

const std::string& insertion_of_record();
void bind_record(sql::Query& insert, const Record& record);

std::string select_where(const char* condition);
Record read_record(sql::Query& row);

// What is stored of a live sandbox, with its environment.
boost::json::object record_to_json(const Record& record);
Record record_from_json(const boost::json::value& object);

}  // namespace dsec::node
