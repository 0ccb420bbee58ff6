#pragma once

#include <fcntl.h>

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/files.h"
#include "digest/sha256.h"
#include "store/catalog.h"

namespace dsec::store {

// A store whose clock moves only when it is told to.
struct Shelf {
  struct Object {
    std::string contents;
    int64_t written_at = 0;
  };

  std::mutex mutex;
  std::map<std::string, Object> objects;
  int64_t now = 1'000'000'000;
};

// One node's way to a shelf. Each call first passes `before`, which may wait or throw, with the shelf locked.
class Memory : public Objects {
 public:
  using Lock = std::unique_lock<std::mutex>;

  explicit Memory(Shelf& shelf, double patience = 30) : shelf_(shelf), patience_(patience) {}

  std::function<void(Lock&, const std::string& call)> before = [](Lock&, const std::string&) {};

  std::optional<std::string> get(const std::string& key, uint64_t most_bytes) override {
    return get_range(key, 0, most_bytes);
  }

  std::optional<std::string> get_range(const std::string& key, uint64_t at, uint64_t size) override {
    const Lock lock = enter("get " + key);
    if (!shelf_.objects.contains(key)) return std::nullopt;
    return shelf_.objects[key].contents.substr(at, size);
  }

  std::optional<Listed> stat(const std::string& key) override {
    const Lock lock = enter("stat " + key);
    if (!shelf_.objects.contains(key)) return std::nullopt;
    return describe(key);
  }

  void put(const std::string& key, std::string_view contents) override {
    const Lock lock = enter("put " + key);
    shelf_.objects[key] = {std::string(contents), shelf_.now};
  }

  void put_file(const std::string& key, int file) override {
    put(key, read_file_at(AT_FDCWD, path_of_fd(file)));
  }

  void remove(const std::string& key) override {
    const Lock lock = enter("remove " + key);
    shelf_.objects.erase(key);
  }

  std::vector<Listed> list(const std::string& directory) override {
    const Lock lock = enter("list " + directory);
    std::vector<Listed> found;
    for (const auto& [key, object] : shelf_.objects) {
      if (key.starts_with(directory + "/")) found.push_back(describe(key));
    }
    return found;
  }

  double patience() const override { return patience_; }

 private:
  Lock enter(const std::string& call) {
    Lock lock(shelf_.mutex);
    before(lock, call);
    return lock;
  }

  Listed describe(const std::string& key) {
    return {key, shelf_.objects[key].contents.size(), shelf_.objects[key].written_at};
  }

  Shelf& shelf_;
  double patience_;
};

// Each letter stands for a pack.
inline std::vector<std::string> packs_of(const std::string& letters) {
  std::vector<std::string> packs;
  for (const char letter : letters) packs.push_back(sha256_hex(std::string(1, letter)));
  return packs;
}

inline Entry image_of(const std::string& name, const std::string& letters) {
  return {name, "sha256:" + sha256_hex(letters), 7, R"({"of": ")" + letters + "\"}", packs_of(letters)};
}

inline void publish(Objects& objects, Catalog& catalog, const Entry& image) {
  const auto claim = catalog.claim(image.packs);
  for (const std::string& id : image.packs) {
    if (!objects.stat("packs/" + id)) objects.put("packs/" + id, "pack");
  }
  catalog.put(image);
}

}  // namespace dsec::store
