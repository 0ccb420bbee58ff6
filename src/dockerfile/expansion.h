#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace dsec::dockerfile {

using Variables = std::function<std::optional<std::string>(const std::string& name)>;

// Replaces variables, and drops quotes and escapes. It knows $a, ${a}, the modifiers - + ? with a colon and
// without, and # ## % %% / //. Throws Code::invalid_dockerfile.
std::string expand(std::string_view word, char escape, const Variables& variables);

// There quotes are plain text.
std::string expand_heredoc(std::string_view content, const Variables& variables);

}  // namespace dsec::dockerfile
