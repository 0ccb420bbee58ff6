#include "backend/vm/capture.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/text.h"

namespace dsec::backend {

constexpr size_t kMostMachineFiles = 256;

void link_file(int from, const std::string& name, int into) {
  check(::linkat(from, name.c_str(), into, name.c_str(), 0), "link a VM's " + name);
}

Capture::Capture(int parent, int machine, bool is_template)
    : Capture(parent, [&](int directory) {
        for (const std::string& name : names_in(machine, kMostMachineFiles)) {
          if (name != vm::kKernelFile && name != vm::kInitramfsFile) link_file(machine, name, directory);
        }
        if (is_template)
          check(::renameat(directory, vm::kOwnState, directory, vm::kBaseState), "keep a template");
      }) {}

Capture::Capture(int parent, const std::function<void(int directory)>& fill)
    : parent_(parent), name_(random_hex(8)), directory_(ensure_directory_at(parent, name_, 0700)) {
  const OnFailure undo([&] { remove_tree_at(parent_, name_); });
  fill(directory_.get());
  for (const std::string& name : names()) {
    const Fd file = open(name);
    check(::fchown(file.get(), 0, 0), "seal a VM's " + name);
    check(::fchmod(file.get(), 0444), "seal a VM's " + name);
  }
  files_ = describe_files();
}

Capture::~Capture() {
  try {
    remove_tree_at(parent_, name_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the node's next start removes all.
  }
}

void Capture::link_into(int machine) const {
  for (const std::string& name : names()) link_file(directory_.get(), name, machine);
}

std::vector<std::string> Capture::names() const { return names_in(directory_.get()); }

Fd Capture::open(const std::string& name) const {
  return open_at(directory_.get(), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
}

std::string Capture::describe_files() const {
  std::string text;
  for (const std::string& name : names()) text += name + stamp_of(directory_.get(), name);
  return text;
}

bool Capture::is_as_it_was() const { return describe_files() == files_; }

}  // namespace dsec::backend
