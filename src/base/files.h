#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

// Files of the host, named relative to a directory's descriptor. Failures throw system_error.
namespace dsec {

// For small files, such as those of /proc.
std::string read_file_at(int dir, const std::string& path);

// A control file that holds one number, or the number after `key` in one of "key number" lines.
uint64_t read_number_at(int dir, const std::string& path, std::string_view key = {});

// One write to a file that exists, as the kernel's control files want it.
void write_control_at(int dir, const std::string& path, std::string_view value);

// Makes the directory unless it exists, and opens it.
Fd ensure_directory_at(int dir, const std::string& path, mode_t mode);

bool exists_at(int dir, const std::string& path);

// Its size and time of change, which differ once it has been written. An empty path means `dir` itself.
std::string stamp_of(int dir, const std::string& path);

// Sorted, without "." and "..". `dir` may be an O_PATH descriptor. More than `most` names are
// Code::limit_exceeded.
std::vector<std::string> names_in(int dir, size_t most = SIZE_MAX);

// Removes `name` and all below it, following no link. A missing name is no error. The tree may be
// of any depth, but nothing else may be changing it.
void remove_tree_at(int dir, const std::string& name);

bool is_nearly_full(const std::string& directory);  // Its file system.

// The path of a program that lies beside the running one.
std::string sibling_program(std::string_view name);

}  // namespace dsec
