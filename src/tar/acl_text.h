#pragma once

#include <string_view>

#include "tree/entry.h"

namespace dsec::tar {

// The names that a member gives for its own uid and gid.
struct OwnerNames {
  std::string_view user;
  std::string_view group;
};

// Adds an ACL such as "user::rw-,user:7:r--,group::r--,mask::r--,other::---" to the entry as `xattr`,
// unless it has that already. An access ACL also sets the mode, as it does in the kernel. Throws
// Code::invalid_archive when the text is malformed, or has a name whose number the member doesn't give.
void add_acl_from_text(tree::Entry& entry, std::string_view xattr, std::string_view text,
                       const OwnerNames& names);

}  // namespace dsec::tar
