#pragma once

#include <stop_token>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "store/objects.h"

// What a collector finds in a store. A record that can't be read throws, since it may be what needs a pack.
namespace dsec::store {

struct Needs {
  std::unordered_set<std::string> packs;
  std::unordered_set<std::string> claimed;
  std::unordered_set<std::string> named;
  std::unordered_multimap<std::string, std::string> holders;  // Nodes, by pack.
  std::unordered_set<std::string> index_keys;
  std::vector<Listed> expired;  // Claims, holds and notices.
};

// `now` was read before this call.
Needs find_needs(Objects& objects, int64_t now, const std::stop_token& stop);

// An object that is of no use once one of these packs has gone.
struct Dependent {
  Listed object;
  std::vector<std::string> packs;
};

struct Survey {
  Needs needs;
  std::vector<Dependent> records;  // Conversions, traces, and the index entries of names that moved or went.
  std::vector<Dependent> packs;
  std::vector<Listed> temporaries;  // That no one is writing, as with uploads; and old parcels.
  std::vector<Upload> uploads;
};

Survey survey(Objects& objects, int64_t now, const std::stop_token& stop);

}  // namespace dsec::store
