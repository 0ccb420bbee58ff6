#pragma once

#include <vector>

#include "async/io.h"
#include "node/call.h"
#include "node/spec.h"
#include "tree/entry.h"
#include "wire/watching.h"

// Files of a sandbox, streamed. None of these needs anything from the image.
namespace dsec::node {

async::Task<> read_file(Call& call, const FileSpec& spec, async::Output& output);

// With `for_user` the call has root's rights, and what it makes is the user's.
async::Task<> write_file(Call& call, const FileSpec& spec, async::Input& input, bool for_user = false);

// These two are false if it was so already.
async::Task<bool> make_directory(Call& call, const FileSpec& spec, bool for_user);
async::Task<bool> remove_path(Call& call, const FileSpec& spec, bool is_recursive);

async::Task<> move_path(Call& call, const FileSpec& spec, const std::string& destination);

// Trees travel as tars.
async::Task<> download_tree(Call& call, const FileSpec& spec, async::Output& output);
async::Task<> upload_tree(Call& call, const FileSpec& spec, async::Input& input);

// An entry's path is its name alone.
async::Task<tree::Entry> stat_path(Call& call, const FileSpec& spec);
async::Task<std::vector<tree::Entry>> list_dir(Call& call, const FileSpec& spec);

struct Happenings {
  std::string path;  // That is watched.
  std::vector<wire::DirEvent> events;
};

// A watch has the number that its caller gave it. Each event is taken once.
async::Task<> begin_watch(Call& call, uint64_t number, const FileSpec& spec, bool is_recursive);
async::Task<Happenings> take_events(Call& call, uint64_t number, double patience);
async::Task<> end_watch(Call& call, uint64_t number);

}  // namespace dsec::node
