#pragma once

#include <string>

#include "check/survey.h"

namespace dsec::checking {

// Finds other copies of the project at this path, among what package managers have installed or fetched.
void find_copies(const std::string& project, const Survey& survey, Findings& findings);

}  // namespace dsec::checking
