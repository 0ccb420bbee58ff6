#pragma once

#include <set>
#include <string>
#include <vector>

#include "image/view.h"
#include "reward/verify.h"
#include "tree/patterns.h"

namespace dsec::reward {

// Which of a sandbox's changes a grader gets. Paths are normal, and lead through no link of the images.
class Selection {
 public:
  Selection(const VerifySpec& spec, const node::SandboxSpec& sandbox, const std::string& workdir,
            image::View& images);

  const tree::Patterns& kept() const { return kept_; }

  // Whether a path of `keep`, or a directory above one, is called so.
  bool is_named(const std::string& path) const { return named_.contains(path); }

  // Whether a file is one that test runners obey.
  bool steers(const std::string& path) const { return steering_.covers(path); }
  bool is_result(const std::string& path) const { return results_.contains(path); }
  bool leads_to_result(const std::string& path) const { return ways_to_results_.contains(path); }

  // Those of `keep` whose part before any wildcard the view lacks.
  std::vector<std::string> missing_in(image::View& view) const;

 private:
  std::vector<std::string> add_kept(const std::string& pattern, image::View& images);

  tree::Patterns kept_;
  tree::Patterns steering_;
  std::vector<std::pair<std::string, std::string>> plain_parts_;
  std::set<std::string> named_;
  std::set<std::string> results_;
  std::set<std::string> ways_to_results_;
};

std::string from_directory(const std::string& directory, const std::string& path);  // Unless it is absolute.

// Bytecode can stand in for a source that it doesn't match, and pytest's cache chooses what runs.
bool is_runners_cache(std::string_view path);

}  // namespace dsec::reward
