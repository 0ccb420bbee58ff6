#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "async/io.h"
#include "iam/records.h"
#include "node/spec.h"
#include "node/wanted_images.h"
#include "oci/pull_request.h"

namespace dsec::builder {

struct BuildSpec {
  std::string dockerfile;
  std::optional<std::string> dockerfile_path;  // In the context, in place of that text.
  std::vector<node::NewImage> images;          // At least one.
  std::optional<std::string> target;           // The last stage by default.
  node::Strings arguments;
  node::Strings labels;
  node::Strings secrets;
  bool uses_cache = true;
  bool pulls = false;  // Even the images that the node has.
  std::map<std::string, oci::Credentials> credentials;
  std::optional<double> step_timeout;
  node::SandboxSpec sandbox{.memory_limit_mb = 16384};  // The limits, job and network rules of each step.

  iam::Owner owner;    // Of the steps' sandboxes.
  image::Maker maker;  // Of the caches, which no other project shares.
  std::function<async::Task<node::WantedImages>(const std::string& reference)> find_base;
};

struct StepReport {
  size_t line = 0;
  std::string instruction;
  std::string_view state;  // "running", "waiting" for another build, "cached" or "done".
};

// Its parts are used on the loop's thread, one at a time.
struct Audience {
  std::function<async::Task<>(const StepReport&)> report;
  async::Output& output;  // Of every RUN, stdout and stderr alike.
};

}  // namespace dsec::builder
