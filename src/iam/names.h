#pragma once

#include <string>
#include <string_view>
#include <vector>

// A project's path is like "lab/team", and the root's is empty. A principal's id is NAME@PATH, with the path
// as it is shown.
namespace dsec::iam {

inline constexpr size_t kMostDepth = 8;
inline constexpr size_t kMostPathBytes = 120;  // With an image's name, it must fit a name of the store.

inline constexpr std::string_view kAdministrator = "admin";

// In each project, this principal needs no grant: its tokens have what their makers gave them.
inline constexpr std::string_view kManager = "manager";

// These two take any letter case, and throw Code::invalid_argument. A bare NAME is one of `project`.
std::string parse_path(std::string_view text);
std::string parse_principal(std::string_view text, const std::string& project);

inline std::string shown(const std::string& path) { return path.empty() ? "/" : path; }

bool is_within(std::string_view path, std::string_view ancestor);  // Or the same.
inline std::string top_of(const std::string& path) { return path.substr(0, path.find('/')); }
std::string parent_of(std::string_view path);
std::vector<std::string> lineage_of(const std::string& path);  // From itself up to the root.

std::string home_of(std::string_view principal);
inline bool is_manager(std::string_view principal) {
  return principal.substr(0, principal.find('@')) == kManager;
}

}  // namespace dsec::iam
