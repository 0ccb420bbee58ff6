#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "tree/entry.h"

// Tar streams to and from trees. Names are bytes and pass unchanged. An exception that a callback
// or the sink throws reaches the caller as it is.
namespace dsec::tar {

using Input = std::function<size_t(std::span<char> buffer)>;  // Returns 0 at the end.
using Output = std::function<void(std::string_view data)>;

// Reads a tar, plain or compressed with gzip, zstd, xz or bzip2, to the end of `input`. Throws
// Code::invalid_archive when it is truncated, damaged or no tar, or has data after its end marker;
// and Code::limit_exceeded past a tree::HoleBudget or 16 MiB of headers for one member.
void read(const Input& input, tree::Sink& sink);

// Reads a layer of an OCI image. As Docker does, it also takes an empty stream, a last member without
// its padding, no end marker or half of one, and up to 64 MiB of anything after a whole one. So a cut
// may pass: `observe` gets every uncompressed byte, in order, for the caller to check their digest.
// `input` is called on this thread. `sink` and `observe` may run on others, until this returns.
void read_layer(const Input& input, tree::Sink& sink, const Output& observe);

// Writes an uncompressed pax tar.
std::unique_ptr<tree::Sink> make_writer(Output output);

}  // namespace dsec::tar
