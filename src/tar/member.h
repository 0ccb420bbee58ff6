#pragma once

#include <archive_entry.h>

#include "tar/pax.h"
#include "tree/entry.h"

namespace dsec::tar {

// What libarchive read from a member's headers, corrected by its exact pax records. Throws
// Code::invalid_archive, naming the member.
tree::Entry entry_from(archive_entry* member, const PaxRecords& records);

}  // namespace dsec::tar
