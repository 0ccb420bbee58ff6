#pragma once

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <string_view>

namespace dsec::tree {

// Each is a posix_acl_xattr_header and then posix_acl_xattr_entry's, sorted by tag and id.
inline constexpr std::string_view kAccessAcl = "system.posix_acl_access";
inline constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

}  // namespace dsec::tree
