#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dsec::tree {

// Patterns as in a .dockerignore. `*`, `?` and `[]` match within a name, and `**` any number of names. One
// that matches a directory covers all in it. The last that fits decides, and a leading `!` makes an
// exception.
class Patterns {
 public:
  static constexpr size_t kMost = 10'000;

  // All start at the root, with a slash or without. Throws Code::invalid_argument or Code::limit_exceeded.
  explicit Patterns(const std::vector<std::string>& patterns = {});
  static Patterns of_ignore_file(std::string_view text);

  // For an argument called `field`. It refuses the likes of "*.log", which would quietly mean "/*.log".
  static Patterns of_absolute(std::string_view field, const std::vector<std::string>& patterns);

  // These take normal paths.
  bool covers(std::string_view path) const;
  bool may_spare_below(std::string_view directory) const;   // By an exception.
  bool may_cover_within(std::string_view directory) const;  // That itself, or something below it.

  // For a walk: drops the names of a directory under which nothing can be spared.
  std::vector<std::string> prune(std::string_view directory, std::vector<std::string> names) const;

 private:
  struct Pattern {
    std::vector<std::string> names;
    bool is_exception = false;
  };

  std::vector<Pattern> patterns_;
};

std::string pattern_for(std::string_view normal_path);  // That covers just this.
bool has_wildcard(std::string_view pattern);
bool name_matches(const std::string& pattern, std::string_view name);

}  // namespace dsec::tree
