#include "vm/tool.h"

#include <array>

#include "base/process.h"
#include "base/text.h"

namespace dsec::vm {

Outcome run_tool(Qemu::Setting setting) {
  Pipe errors = make_pipe();
  setting.errors = errors.write.get();
  const Qemu process(setting);
  errors.write.reset();
  std::string text(512, '\0');
  text.resize(read_full(errors.read.get(), text));
  for (std::array<char, 4096> rest{}; read_some(errors.read.get(), rest) > 0;) {
  }
  return {process.wait(), std::string(split(text, '\n').front())};
}

}  // namespace dsec::vm
