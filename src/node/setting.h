#pragma once

#include <string>

#include "image/image.h"
#include "node/spec.h"

namespace dsec::node {

// Who runs a sandbox's commands and file calls, where, and with which variables, unless a call says
// otherwise.
struct Setting {
  std::string user = "root";
  Strings env;
  std::string workdir = "/";

  bool operator==(const Setting&) const = default;
};

Strings variables_of(const image::Defaults& defaults);

// Throws Code::invalid_image for what no command could be given.
Setting setting_of(const image::Defaults& defaults);

// What was asked for, over what the base image says.
Setting settle(const SandboxSpec& spec, const Setting& inherited);

// Sends pip and uv to the filtered index, whatever the image says, unless the spec does.
void point_at_index(Setting& setting, const SandboxSpec& spec);

// Likewise for the clients of models, in a rollout.
void point_at_relay(Setting& setting, const SandboxSpec& spec);

}  // namespace dsec::node
