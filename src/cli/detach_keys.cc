#include "cli/detach_keys.h"

#include <boost/algorithm/string/case_conv.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::cli {

std::string parse_keys(std::string_view names) {
  std::string keys;
  if (names.empty()) return keys;
  for (const std::string_view name : split(names, ',')) {
    const std::string upper = boost::to_upper_copy(std::string(name));
    if (name.size() == 1) {
      keys += name;
    } else if (upper.size() == 6 && upper.starts_with("CTRL-") && upper[5] >= '@' && upper[5] <= '_') {
      keys += static_cast<char>(upper[5] - '@');
    } else {
      throw Error(Code::invalid_argument, quote(name) + " is not a key such as ctrl-p or q");
    }
  }
  return keys;
}

std::string KeyFinder::filter(std::string_view typed) {
  std::string passed;
  for (const char key : typed) {
    if (is_found()) break;
    for (held_ += key; !keys_.starts_with(held_); held_.erase(0, 1)) passed += held_.front();
  }
  return passed;
}

}  // namespace dsec::cli
