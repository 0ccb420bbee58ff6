#pragma once

#include "backend/lane.h"
#include "base/accounts.h"

// A call's files. Each takes a cell's root, in which no process of the call may be running.
namespace dsec::backend {

void place_files(int root, const WorkFiles& files, const Account& owner);

// Throws Code::limit_exceeded or Code::file_error for what can't be carried to another cell.
WorkFiles take_work_directory(int root);

// Puts each path into `ran.files` or `ran.unfetched`.
void fetch_files(int root, const std::vector<std::string>& paths, Ran& ran);

}  // namespace dsec::backend
