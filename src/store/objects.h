#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::store {

struct Settings {
  std::string url;       // An absolute directory, or s3://bucket/prefix. Empty for no store.
  std::string endpoint;  // Of S3, if that is not Amazon's.
  std::string region;
  double patience = 30;  // Seconds for which a call may make no headway, retries included.
  // A file on this node, which records that the store has been seen. After a restart too, a store that has
  // gone is then not taken for a new one.
  std::string witness;

  bool operator==(const Settings&) const = default;
};

struct Listed {
  std::string key;
  uint64_t size = 0;
  int64_t written_at = 0;  // Unix seconds, by the store's clock.
};

struct Upload {
  std::string key;
  std::string id;
};

// The objects of a shared store. Keys are relative paths. Safe across threads; every call blocks, and
// throws Code::store_unavailable when patience runs out. An object appears whole or not at all, and is
// durable once it has been put.
class Objects {
 public:
  virtual ~Objects() = default;

  // These are null if there is no such object, and never because the store is away. An object of more than
  // `most_bytes` is Code::unreadable_data. A range stops short at the object's end.
  virtual std::optional<std::string> get(const std::string& key, uint64_t most_bytes) = 0;
  virtual std::optional<std::string> get_range(const std::string& key, uint64_t at, uint64_t size) = 0;
  virtual std::optional<Listed> stat(const std::string& key) = 0;

  virtual void put(const std::string& key, std::string_view contents) = 0;
  virtual void put_file(const std::string& key, int file) = 0;  // All of it, whatever its offset.
  virtual void remove(const std::string& key) = 0;              // No error if it is missing.

  // All that lies under `directory`, at any depth, sorted by key.
  virtual std::vector<Listed> list(const std::string& directory) = 0;

  // Uploads of packs that were begun and not finished, and that list() can't show.
  virtual std::vector<Upload> uploads() { return {}; }
  virtual void drop(const Upload& /*upload*/) {}

  virtual double patience() const { return Settings().patience; }
};

// Throws Code::invalid_argument for a mistake in those that are not empty.
void check_settings(const Settings& settings);

// Doesn't reach the store, so that a node starts while that is away. Throws Code::invalid_argument.
std::shared_ptr<Objects> open_objects(const Settings& settings);

// Throws unless the store can be read, with at most that patience.
void probe(Settings settings, double patience);

}  // namespace dsec::store
