#pragma once

#include <boost/json/object.hpp>

#include "cli/commands.h"

// The commands for projects, principals, policies, tokens and shares. Each returns the exit code.
namespace dsec::cli {

struct ManagementOptions {
  std::optional<std::string> path;  // By default the project that the caller works in.
  std::string name;                 // Of a principal, an image or a token.
  std::vector<std::string> names;
  boost::json::object fields;  // Of the request, as flags have set them.
  ListOptions list;
  bool force = false;
  bool rotate = false;
  std::optional<int64_t> count;
  std::optional<int64_t> before;

  std::string target(const std::string& rest = {}) const;  // Under the project's.
};

int create_project(const Client& client, const ManagementOptions& options);
int list_projects(const Client& client, const ManagementOptions& options);
int inspect_project(const Client& client, const ManagementOptions& options);
int set_project_quota(const Client& client, const ManagementOptions& options);
int remove_project(const Client& client, const ManagementOptions& options);
int show_usage(const Client& client, const ManagementOptions& options);
int show_history(const Client& client, const ManagementOptions& options);

int create_principal(const Client& client, const ManagementOptions& options);
int list_principals(const Client& client, const ManagementOptions& options);
int set_principal_quota(const Client& client, const ManagementOptions& options);
int remove_principal(const Client& client, const ManagementOptions& options);

int grant_rights(const Client& client, const ManagementOptions& options);
int withdraw_rights(const Client& client, const ManagementOptions& options);
int list_grants(const Client& client, const ManagementOptions& options);

int share_image(const Client& client, const ManagementOptions& options);
int unshare_image(const Client& client, const ManagementOptions& options);
int list_shares(const Client& client, const ManagementOptions& options);

int create_token(const Client& client, const ManagementOptions& options);
int list_tokens(const Client& client, const ManagementOptions& options);
int renew_token(const Client& client, const ManagementOptions& options);
int revoke_tokens(const Client& client, const ManagementOptions& options);
int show_caller(const Client& client, const ManagementOptions& options);

}  // namespace dsec::cli
