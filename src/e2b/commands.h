#pragma once

#include "e2b/visit.h"

// A command is a spawned process. What a listing tells of it is in a passing note of the same name.
namespace dsec::e2b {

// The description of the running process that the field "process" selects, by its pid or tag.
Task<json::object> select_process(Visit& visit, Fields& fields);

// From the field "pty", as `rows` and `columns`.
void take_terminal_size(Fields& fields, json::object& request);

}  // namespace dsec::e2b
