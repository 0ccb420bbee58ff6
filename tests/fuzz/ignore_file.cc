// A path on one line, and then a .dockerignore. `keep` and `exclude` have the same patterns.

#include "target.h"
#include "tree/path.h"
#include "tree/patterns.h"

namespace dsec::fuzz {

bool examine(std::string_view input) {
  using tree::Patterns;
  const auto path =
      unless_refused({Code::invalid_archive}, [&] { return tree::normal_path(take_line(input)); });
  const auto patterns = unless_refused({Code::invalid_argument, Code::limit_exceeded},
                                       [&] { return Patterns::of_ignore_file(input); });
  if (!path || path->empty() || !patterns) return false;
  // A walk that passes over a directory misses nothing by that.
  const bool is_covered = patterns->covers(*path);
  for (std::string_view above = *path; !(above = tree::parent_of(above)).empty();) {
    REQUIRE(!is_covered || patterns->may_cover_within(above));
    REQUIRE(is_covered || !patterns->covers(above) || patterns->may_spare_below(above));
  }
  const auto exact = unless_refused({Code::invalid_argument, Code::limit_exceeded},
                                    [&] { return Patterns({tree::pattern_for(*path)}); });
  REQUIRE(!exact || (exact->covers(*path) && !exact->covers(*path + "x")));
  return true;
}

std::vector<std::string> seeds() { return {"src/a/b.py\n# all\n**/*.p[yx]\n! src/?\n/a/../src/**\n"}; }

}  // namespace dsec::fuzz
