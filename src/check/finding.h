#pragma once

#include <string>
#include <string_view>
#include <vector>

// What `dsec image check` looks for. All of it runs in a process whose root is the image.
namespace dsec::checking {

enum class Severity { warning, error };  // An error may give a task's answer away.

struct Finding {
  std::string_view kind;  // Public, and never renamed.
  Severity severity;
  std::string path;  // Absolute, or a variable as $NAME.
  std::string message;
};

using Findings = std::vector<Finding>;

}  // namespace dsec::checking
