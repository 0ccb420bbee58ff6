#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "tree/entry.h"
#include "wire/messages.h"

namespace dsec::wire {

// Turns a tree into frames, ending with `done`. They are handed over in batches, already encoded.
std::unique_ptr<tree::Sink> make_tree_sender(std::function<void(std::string_view bytes)> output);

// Feeds frames to `sink` up to `done`, then finishes it. The sender is not trusted: the sink sees
// only normal paths, links that could exist, and exactly the announced bytes of each file.
void receive_tree(const std::function<Frame()>& next_frame, tree::Sink& sink,
                  tree::Entry (*decode)(std::string_view) = decode_entry);

}  // namespace dsec::wire
