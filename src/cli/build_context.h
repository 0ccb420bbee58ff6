#pragma once

#include <optional>
#include <string>

#include "cli/console.h"
#include "cli/http.h"
#include "tree/patterns.h"

namespace dsec::cli {

// The local files of a build.
class BuildContext {
 public:
  // As for BuildOptions.
  BuildContext(std::string path, const std::optional<std::string>& file);

  const std::string& dockerfile() const { return dockerfile_; }  // As UTF-8.
  bool can_be_sent_again() const { return path_ != "-"; }

  void send(const Upload& upload, Progress& progress) const;  // As a tar.

 private:
  std::string path_;
  bool is_directory_ = false;
  std::string dockerfile_;
  tree::Patterns ignored_;
};

// Of at most 1 MiB. "-" is stdin.
std::string read_small_file(const std::string& path);

}  // namespace dsec::cli
