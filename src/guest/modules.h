#pragma once

#include <string>

namespace dsec::guest {

std::string modules_directory();

void load_boot_modules();
bool load_module_called(const std::string& name);  // False if there is none.

}  // namespace dsec::guest
