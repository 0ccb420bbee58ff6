#pragma once

#include <map>
#include <string>
#include <string_view>

namespace dsec::oci {

// By scheme, each with its parameters. Names are in lower case.
using Challenges = std::map<std::string, std::map<std::string, std::string>>;

// Adds those of one WWW-Authenticate header, and passes over what makes no sense.
void parse_challenges(std::string_view header, Challenges& challenges);

}  // namespace dsec::oci
