#pragma once

#include "tar/tar.h"

namespace dsec::tar {

// Undoes gzip, zstd, xz or bzip2, and passes anything else on. The result fills the whole buffer unless the
// stream ends, and ends only after every checksum has matched. Throws Code::invalid_archive.
//
// libarchive's filters won't do: they skip gzip's checksum, put no bound on xz's memory, and may run
// outside programs.
Input decompress(const Input& input);

}  // namespace dsec::tar
