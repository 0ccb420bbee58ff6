#pragma once

#include <vector>

#include "async/io.h"
#include "node/call.h"
#include "node/spec.h"
#include "tree/entry.h"

// Files of a sandbox, streamed. None of these needs anything from the image.
namespace dsec::node {

async::Task<> read_file(Call& call, const FileSpec& spec, async::Output& output);
async::Task<> write_file(Call& call, const FileSpec& spec, async::Input& input);

// Trees travel as tars.
async::Task<> download_tree(Call& call, const FileSpec& spec, async::Output& output);
async::Task<> upload_tree(Call& call, const FileSpec& spec, async::Input& input);

// An entry's path is its name alone.
async::Task<tree::Entry> stat_path(Call& call, const FileSpec& spec);
async::Task<std::vector<tree::Entry>> list_dir(Call& call, const FileSpec& spec);

}  // namespace dsec::node
