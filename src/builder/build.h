#pragma once

#include "builder/workshop.h"
#include "dockerfile/recipe.h"

namespace dsec::builder {

// The index of the stage that is asked for. Throws Code::invalid_argument.
size_t target_of(const dockerfile::Recipe& recipe, const BuildSpec& spec);

std::vector<std::string> bases_of(const dockerfile::Recipe& recipe,
                                  const BuildSpec& spec);  // The images that FROM and --from name.

// Builds that stage and those that it needs, and names the image. Blocks.
image::Image run_build(Workshop& workshop, const image::Source& context);

}  // namespace dsec::builder
