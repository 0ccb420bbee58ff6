#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/fd.h"
#include "image/image.h"
#include "image/overlaid.h"
#include "tree/entry.h"

namespace dsec::image {

// The files of some volumes as a sandbox has them, read with no mount. Not safe across threads.
class View {
 public:
  using Output = std::function<void(std::string_view data)>;
  using Input = std::function<size_t(std::span<char> buffer)>;  // Returns 0 at the end.

  // Their files and packs must stay for as long as this lives. `objects` serves the packs.
  explicit View(std::vector<Volume> volumes = {}, store::Objects* objects = nullptr);

  Overlaid root() { return Overlaid(trees_); }
  Overlaid at(std::string_view normal_path);  // Follows no link.

  // The normal path that this one leads to, whether or not anything is there. Links never lead out. Throws
  // Code::limit_exceeded after 40 of them.
  std::string resolve(std::string_view path);
  std::string resolve(std::string_view path, std::set<std::string>& passed);  // Adds the paths on the way.

  const BlobPlace* blob_that_is(const Overlaid& file) const;  // Null unless one begins with all of the file.
  Input open(const Overlaid& file);
  void read(const Overlaid& file, const Output& output);
  std::string read_start(std::string_view path, size_t most);  // Follows links. Empty unless it is a file.

  // Sends one volume as the layer that it is, with what it deletes and hides.
  void send_layer(size_t index, tree::Sink& sink);

 private:
  struct Stretch {
    std::string pack;
    uint64_t at = 0;
    std::string bytes;
  };

  size_t read_blob(const BlobPlace& place, uint64_t at, std::span<char> buffer);
  Input open(const FileTree& layer, const Node& file);
  void read(const FileTree& layer, const Node& file, const Output& output);
  void send_directory(FileTree& layer, Node& directory, const std::string& path, tree::Sink& sink,
                      std::unordered_map<const Node*, std::string>& first_names);

  std::vector<Volume> volumes_;
  store::Objects* objects_;
  std::vector<FileTree> trees_;
  std::map<std::string, Fd> files_;
  std::map<std::string, store::PackReader> packs_;
  std::vector<Stretch> stretches_;  // The last that were fetched, oldest first.
  std::string buffer_;
};

tree::Entry entry_of(std::string path, const Node& node);

}  // namespace dsec::image
