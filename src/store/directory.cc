#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/units.h"
#include "store/directory_root.h"
#include "store/kinds.h"
#include "store/marker.h"

namespace dsec::store {
namespace {

// Whether no second try will help.
bool is_lasting(int os_error) {
  constexpr std::array kLasting{0,     EACCES,  EPERM,  EROFS,        ENOSPC, EDQUOT,
                                EFBIG, ENOTDIR, EISDIR, ENAMETOOLONG, ELOOP};
  return std::ranges::count(kLasting, os_error) > 0;
}

// What a call that was left behind still uses.
struct Place {
  explicit Place(const Settings& settings) : path(settings.url), marker(settings) {}

  bool is_made(const DirectoryRoot& root) {
    return marker.accept([&] { return root.read(Marker::kKey, 0, Marker::kMostBytes); });
  }

  template <typename Found>
  Found vouch_for(Found found, const DirectoryRoot& root) {
    if (!found || marker.is_due()) is_made(root);
    return found;
  }

  void write(DirectoryRoot& root, const std::string& key, std::string_view contents) {
    root.write(key, [&](uint64_t at) { return contents.substr(at, kMiB); });
  }

  void make(DirectoryRoot& root) {
    if (is_made(root)) return;
    write(root, Marker::kKey, Marker::kContents);
    is_made(root);
  }

  std::string path;
  Marker marker;
};

class Directory : public Objects {
 public:
  explicit Directory(const Settings& settings)
      : place_(std::make_shared<Place>(settings)), calls_(settings.patience) {}

  std::optional<std::string> get(const std::string& key, uint64_t most_bytes) override {
    std::optional<std::string> contents = get_range(key, 0, std::max(most_bytes, most_bytes + 1));
    if (contents && contents->size() > most_bytes) throw too_large(key, most_bytes);
    return contents;
  }

  std::optional<std::string> get_range(const std::string& key, uint64_t at, uint64_t size) override {
    return ask<std::optional<std::string>>(key, [=](Place& place, DirectoryRoot& root) {
      return place.vouch_for(root.read(key, at, size), root);
    });
  }

  std::optional<Listed> stat(const std::string& key) override {
    return ask<std::optional<Listed>>(
        key, [=](Place& place, DirectoryRoot& root) { return place.vouch_for(root.stat(key), root); });
  }

  std::vector<Listed> list(const std::string& directory) override {
    const std::string key = directory.substr(0, directory.find_last_not_of('/') + 1);
    return ask<std::vector<Listed>>(key, [=](Place& place, DirectoryRoot& root) {
      std::vector<Listed> found = root.list(key);
      place.is_made(root);
      return found;
    });
  }

  void put(const std::string& key, std::string_view contents) override {
    run(key, [key, copy = std::make_shared<std::string>(contents)](Place& place, DirectoryRoot& root) {
      place.make(root);
      place.write(root, key, *copy);
    });
  }

  void put_file(const std::string& key, int file) override {
    run(key, [key, own = std::make_shared<Fd>(duplicate(file))](Place& place, DirectoryRoot& root) {
      place.make(root);
      std::string buffer(kMiB, '\0');
      root.write(key, [&](uint64_t at) {
        const ssize_t count = ::pread(own->get(), buffer.data(), buffer.size(), at);
        if (count < 0) throw Error(Code::internal, system_error("read a file to send").what());
        return std::string_view(buffer.data(), count);
      });
    });
  }

  void remove(const std::string& key) override {
    run(key, [key](Place& place, DirectoryRoot& root) {
      if (place.is_made(root)) root.remove(key);
    });
  }

  double patience() const override { return calls_.patience(); }

 private:
  void run(const std::string& key, std::function<void(Place&, DirectoryRoot&)> work) const {
    check_key(key);
    try {
      calls_.run([place = place_, work = std::move(work)](const BoundedCalls::Headway& headway) {
        try {
          DirectoryRoot root(place->path, headway);
          work(*place, root);
        } catch (const Error& error) {
          if (!is_lasting(error.os_error())) throw Transient(error.what());
          if (error.os_error() == 0 || error.code() == Code::disk_full) throw;
          throw Error(Code::store_unavailable, error.what());
        }
      });
    } catch (const Error& error) {
      throw error.within("the store " + place_->path);
    }
  }

  template <typename Answer, typename Work>
  Answer ask(const std::string& key, Work work) const {
    const auto answer = std::make_shared<Answer>();
    run(key, [answer, work](Place& place, DirectoryRoot& root) { *answer = work(place, root); });
    return std::move(*answer);
  }

  std::shared_ptr<Place> place_;
  BoundedCalls calls_;
};

}  // namespace

std::shared_ptr<Objects> open_directory(const Settings& settings) {
  return std::make_shared<Directory>(settings);
}

}  // namespace dsec::store
