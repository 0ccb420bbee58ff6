#pragma once

#include <optional>
#include <string_view>

namespace dsec::tree {

// What building an environment leaves behind, and no task needs.
enum class Residue { history, credentials, cache, temporary };

std::string_view name_of(Residue residue);

// By a normal path alone.
std::optional<Residue> residue_at(std::string_view path);

}  // namespace dsec::tree
