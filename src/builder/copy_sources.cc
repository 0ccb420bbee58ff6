#include "builder/copy_sources.h"

#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "base/text.h"
#include "builder/placer.h"
#include "digest/sha256.h"
#include "tar/decompress.h"
#include "tree/path.h"

namespace dsec::builder {
namespace {

constexpr size_t kMostMatches = 100'000;

class Fingerprint : public tree::Sink {
 public:
  void begin(const tree::Entry& entry) override {
    add(fmt::format("{} {:o} {} {} {} {} {} {}", static_cast<int>(entry.kind), entry.mode, entry.uid,
                    entry.gid, entry.size, entry.device_major, entry.device_minor, entry.xattrs.size()));
    add(entry.path);
    add(entry.target);
    for (const auto& [name, value] : entry.xattrs) {
      add(name);
      add(value);
    }
  }
  void write(std::string_view data) override { hash.add(data); }
  void finish() override {}
  void add(std::string_view text) { hash.add(fmt::format("{} ", text.size())).add(text); }

  Sha256 hash;
};

// By its contents, as Docker tells.
bool is_tar(image::View& view, const image::Overlaid& file) try {
  constexpr size_t kMagicAt = 257;
  const tar::Input input = view.open(file);
  std::array<char, 512> header{};
  return tar::decompress(input)(header) == header.size() && std::string_view(&header[kMagicAt], 5) == "ustar";
} catch (const Error& error) {
  if (error.code() != Code::invalid_archive) throw;
  return false;
}

// The paths, as they are written, that fit the pattern's names.
std::vector<std::string> match(image::View& view, const std::string& pattern, bool knows_double_star) {
  std::vector<std::string> found{""};
  for (const std::string_view name : split(pattern, '/')) {
    const bool is_deep = knows_double_star && name == "**";
    std::vector<std::string> next = is_deep ? found : std::vector<std::string>();
    const std::vector<std::string>& parents = is_deep ? next : found;
    for (size_t index = 0; index < parents.size(); ++index) {
      const std::string parent = parents[index];
      const image::Overlaid directory = view.at(view.resolve(parent));
      for (const std::string& child : directory.names()) {
        if (is_deep ? directory.child(child).is_directory() : tree::name_matches(std::string(name), child))
          next.push_back(tree::join(parent, child));
      }
      if (next.size() > kMostMatches)
        throw Error(Code::limit_exceeded, quote(pattern) + " matches over 100,000 paths");
    }
    found = std::move(next);
  }
  return found;
}

std::string normal_source(const std::string& source, const Picking& picking) {
  const std::filesystem::path path = std::filesystem::path(source).relative_path().lexically_normal();
  if (picking.is_context && !path.empty() && *path.begin() == "..")
    throw Error(Code::build_failed, quote(source) + " lies outside the build context");
  return tree::normal_path(("/" / path).lexically_normal().string());
}

Piece piece_at(image::View& view, const image::Overlaid& place, const std::string& path, size_t skipped_names,
               const Picking& picking) {
  const auto send_as = [&view, place, &picking](tree::Sink& sink, const std::string& name) {
    send_tree(view, place, name, sink, place.is_directory() ? picking.excluded : tree::Patterns());
  };
  if (picking.keeps_parents) {
    std::string kept = path;
    for (size_t count = 0; count < skipped_names; ++count)
      kept.erase(0, std::min(kept.find('/'), kept.size() - 1) + 1);
    return {"", [=](tree::Sink& sink, const std::string& /*name*/) { send_as(sink, kept); }};
  }
  if (picking.unpacks && place.is_file() && is_tar(view, place))
    return {"", [&view, place](tree::Sink& sink, const std::string& /*name*/) {
              tar::read(view.open(place), sink);
            }};
  return {place.is_directory() ? "" : std::string(tree::last_part_of(path)), send_as};
}

}  // namespace

std::vector<Piece> pick(image::View& view, const std::string& source, const Picking& picking) {
  const std::string path = normal_source(source, picking);
  const std::string above_pivot = normal_source(source.substr(0, source.find("/./") + 1), picking);
  const size_t skipped_names = above_pivot.empty() ? 0 : split(above_pivot, '/').size();
  const bool is_pattern = tree::has_wildcard(path) && view.at(view.resolve(path)).node() == nullptr;
  std::vector<Piece> pieces;
  for (const std::string& each : is_pattern ? match(view, path, picking.keeps_parents) : std::vector{path}) {
    image::Overlaid place = view.at(view.resolve(each));
    // A pattern may meet a link that leads nowhere, which is then copied as it is.
    if (place.node() == nullptr && is_pattern)
      place = view.at(view.resolve(tree::parent_of(each))).child(tree::last_part_of(each));
    if (place.node() == nullptr) {
      throw Error(
          Code::build_failed,
          "there is no " + quote(source) +
              (picking.is_context ? " in the build context, or .dockerignore leaves it out" : " to copy"));
    }
    if (place.is_directory() || !picking.excluded.covers(tree::last_part_of(each)))
      pieces.push_back(piece_at(view, place, each, skipped_names, picking));
  }
  return pieces;
}

std::string fingerprint_of(const std::vector<Piece>& pieces) {
  Fingerprint fingerprint;
  for (const Piece& piece : pieces) {
    fingerprint.add(piece.name);
    piece.send(fingerprint, piece.name);
  }
  return fingerprint.hash.finish();
}

}  // namespace dsec::builder
