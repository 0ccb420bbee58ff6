#include "guest/modules.h"

#include <fcntl.h>
#include <linux/module.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "trunk/kernel_modules.h"
#include "trunk/messages.h"

namespace dsec::guest {
namespace {

bool load(int directory, std::string_view dependencies, std::string_view module) {
  const std::vector<std::string> files = trunk::files_of_module(dependencies, module);
  for (const std::string& file : files) {
    std::string name = file.substr(file.rfind('/') + 1);
    name.resize(name.find('.'));
    std::ranges::replace(name, '-', '_');
    if (exists_at(AT_FDCWD, "/sys/module/" + name + "/initstate")) continue;  // Unpacking it takes long.
    const int flags = file.ends_with(".ko") ? 0 : MODULE_INIT_COMPRESSED_FILE;
    if (::syscall(SYS_finit_module, open_at(directory, file, O_RDONLY).get(), "", flags) < 0 &&
        errno != EEXIST)
      throw system_error("load " + file);
  }
  return !files.empty();
}

}  // namespace

std::string modules_directory() {
  utsname kernel{};
  ::uname(&kernel);
  return std::string("/") + trunk::kModulesPath + "/" + kernel.release;
}

void load_boot_modules() {
  const Fd directory = open_at(AT_FDCWD, modules_directory(), O_PATH);
  const std::string dependencies = read_file_at(directory.get(), "modules.dep");
  for (const char* module : trunk::kBootModules) load(directory.get(), dependencies, module);
}

bool load_module_called(const std::string& name) {
  const Fd directory = open_at(AT_FDCWD, modules_directory(), O_PATH);
  const std::string dependencies = read_file_at(directory.get(), "modules.dep");
  if (load(directory.get(), dependencies, name)) return true;
  bool has_loaded = false;
  for (const std::string& module :
       trunk::modules_called(read_file_at(directory.get(), "modules.alias"), name)) {
    try {
      has_loaded = load(directory.get(), dependencies, module) || has_loaded;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is for another processor, say.
    }
  }
  return has_loaded;
}

}  // namespace dsec::guest
