#pragma once

#include <stop_token>
#include <string>

#include "store/pack.h"

namespace dsec::store {

// Gives `to` the pack and its trace, unless it has them. Both stores must keep the pack meanwhile, by claims.
// Each chunk is checked, and passes through a nameless file in `scratch_directory`. Returns the bytes of the
// pack if it was copied, and else 0.
uint64_t copy_pack(Objects& from, Objects& to, const Pack& pack, const std::string& scratch_directory,
                   const std::stop_token& stop);

// Whether what is written to one shows in the other, whatever their addresses are.
bool are_one_store(Objects& read, Objects& written);

}  // namespace dsec::store
