#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "image/image.h"
#include "sql/database.h"

namespace dsec::image {

// The durable record of names, their images, and the files that those need. An image is recorded for as
// long as it has a name. Safe across threads; look-ups never wait for a change to reach the disk.
class Index {
 public:
  struct Conversion {
    LayerInfo layer;
    std::string blob;  // Empty for a layer with no data.
  };

  // Throws Code::unreadable_data if the index is damaged or newer, or absent though `must_exist`.
  Index(const std::string& directory, bool must_exist);

  // Each is sorted by name.
  std::vector<Image> named(const std::string& name);
  std::vector<Image> with_digest(const std::string& digest);
  std::vector<Image> all();

  std::vector<std::string> files_of(const std::string& digest);
  std::set<std::string> all_files();
  bool needs(const std::string& file);

  void put(const Image& image, const std::vector<std::string>& files);
  void erase(const std::string& name);  // Works on a full disk too.

  // A conversion's files are spare until an image has that layer. Its record can outlast them.
  std::optional<Conversion> conversion(const std::string& source);
  void put_conversion(const Conversion& conversion);
  std::vector<std::string> spare_files();
  void drop_spare(const std::vector<std::string>& files);

 private:
  void set_up(bool must_exist);
  void make_room_for(const std::function<void()>& removal);
  void forget(const std::string& name);
  void keep_reserve() const;

  std::string path_;
  std::string reserve_path_;
  std::mutex slow_mutex_;
  sql::Database slow_;  // For changes and whole listings.
  std::mutex quick_mutex_;
  sql::Database quick_;
};

}  // namespace dsec::image
