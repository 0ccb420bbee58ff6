#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

// Where a copy lands, by the rules of `docker cp`. They are the same in both directions.
namespace dsec::cli {

struct CopySide {
  std::string sandbox;  // Empty for this machine.
  std::string path;
};

// ID:PATH, or a local path. One that starts with "." or has a "/" before any ":" is local.
CopySide parse_location(std::string_view word);

struct Found {
  enum class Kind { nothing, file, directory, link, other };
  Kind kind = Kind::nothing;
  std::string link_target;
};

// Says what lies at a path on the destination's side, as lstat does.
using Lookup = std::function<Found(const std::string& path)>;

struct Placement {
  std::string directory;  // It exists.
  std::string name;       // The copy's name in it. Empty when only a directory's contents go there.

  bool operator==(const Placement&) const = default;
};

Placement place_copy(const std::string& source, bool source_is_directory, const std::string& destination,
                     const Lookup& lookup);

}  // namespace dsec::cli
