#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "store/objects.h"

namespace dsec::store {

// An image, or a converted layer, as far as the store needs to understand it.
struct Entry {
  std::string name;    // An image's; any text of up to 512 bytes. Empty when it was found by digest alone.
  std::string digest;  // "sha256:...": an image's own, or that of the tar that a layer was made from.
  int64_t created_at = 0;
  std::string description;         // A JSON object, which is the caller's business.
  std::vector<std::string> packs;  // The ids of those that it needs.
  std::string origin;              // Another digest that an image is found by, or empty.
};

struct Collected {
  uint64_t objects = 0;
  uint64_t bytes = 0;
  uint64_t spared_bytes = 0;         // Of packs that no name needs, but a claim or a hold does.
  std::vector<std::string> holders;  // The ids of the nodes that hold any of those, sorted.
};

// The names in a shared store, and what keeps its packs from being collected. Many nodes use one store at
// once, with no lock. Safe across threads; every call may block, and throws as Objects does. A store in a
// newer format, and a damaged record, are Code::unreadable_data.
class Catalog {
 public:
  // Keeps packs for as long as it lives, and some minutes more if its process dies.
  class Claim {
   public:
    virtual ~Claim() = default;
  };

  // Doesn't reach the store. `node_id` stays the same through restarts.
  Catalog(std::shared_ptr<Objects> objects, std::string node_id);
  ~Catalog();

  std::optional<Entry> named(const std::string& name);
  std::vector<Entry> with_digest(const std::string& digest);  // One for each of its names, sorted.
  std::vector<Entry> all();                                   // Sorted by name.
  std::optional<Entry> conversion(const std::string& digest);

  // After this returns, any of the packs that exists, or is put later, stays. One may have gone before.
  std::unique_ptr<Claim> claim(const std::vector<std::string>& packs);

  // The packs are claimed and in the store. The last writer of a name wins. A conversion keeps nothing,
  // and goes with its packs.
  void put(const Entry& image);
  void put_conversion(const Entry& layer);
  void erase(const std::string& name);

  // A claim for this node's sandboxes, which outlasts its process. `key` is hex. Holding again renews it.
  void hold(const std::string& key, const std::vector<std::string>& packs);
  void release(const std::string& key);
  std::vector<std::string> held();

  // Removes what no name, claim or hold needs, and what killed writers left. A hold that was not renewed
  // for 30 days is of a node that has gone. Stopping it is Code::unavailable.
  Collected collect(bool is_dry_run, const std::stop_token& stop = {});

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dsec::store
