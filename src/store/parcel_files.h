#pragma once

#include <boost/json/object.hpp>
#include <functional>
#include <string>

#include "store/objects.h"

// The files of a sandbox that moves between nodes, as objects under one directory of kParcelsDirectory. They
// are encrypted, since a guest's memory and a log hold secrets. docs/store.md gives the format.
namespace dsec::store {

inline constexpr const char* kParcelsDirectory = "moves";
inline constexpr int64_t kParcelLife = 24 * 3600;

// Every call blocks, in memory that doesn't grow with the contents.
class ParcelFiles {
 public:
  struct Address {
    std::string directory;
    std::string secret;  // It is never in the store.
  };
  static Address new_address(const std::string& sandbox_id);

  // `require_wanted` is called for each object, on any thread, and throws to stop the work.
  ParcelFiles(Objects& objects, Address address, std::function<void()> require_wanted = [] {});

  // Returns what fetch() needs. With a size, only so much of the file.
  boost::json::object add(int file);
  boost::json::object add(int file, uint64_t size);

  // Into an empty file, in which zeros become holes. Throws Code::unreadable_data for damage.
  void fetch(const boost::json::value& added, int file) const;

  // Equal for files of equal contents, in any parcel.
  static std::string fingerprint_of(const boost::json::value& added);

  void discard() const;

 private:
  std::string key_of(uint64_t file, uint64_t part) const;
  std::string fetch_part(const std::string& key, uint64_t size, std::string_view sha256) const;

  Objects& objects_;
  Address address_;
  std::function<void()> require_wanted_;
  uint64_t files_ = 0;
};

}  // namespace dsec::store
