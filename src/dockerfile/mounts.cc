#include "dockerfile/mounts.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>

#include "base/text.h"
#include "dockerfile/syntax.h"

namespace dsec::dockerfile {
namespace {

struct Kind {
  std::string_view name;
  std::string_view options;
};

// In the order of Mount::Type.
constexpr std::array kKinds{Kind{"bind", "target source from readonly readwrite"},
                            Kind{"cache", "target id sharing mode uid gid readonly readwrite"},
                            Kind{"secret", "target id source env required mode uid gid readonly"},
                            Kind{"tmpfs", "target readwrite"}};

std::string main_name(const std::string& name) {
  if (name == "dst" || name == "destination") return "target";
  if (name == "src") return "source";
  if (name == "ro") return "readonly";
  return name == "rw" ? "readwrite" : name;
}

}  // namespace

Mount parse_mount(std::string_view text) {
  Mount mount;
  for (const std::string_view field : split(text, ',')) {
    const size_t equals = field.find('=');
    mount.options[main_name(boost::to_lower_copy(std::string(field.substr(0, equals))))] =
        equals == std::string_view::npos ? "true" : field.substr(equals + 1);
  }
  const auto given = mount.options.extract("type");
  const std::string type = given ? boost::to_lower_copy(given.mapped()) : "bind";
  const auto* const kind = std::ranges::find(kKinds, type, &Kind::name);
  if (kind == kKinds.end())
    throw mistake("a mount of type " + quote(type) + " is not supported, only bind, cache, secret and tmpfs");
  mount.type = static_cast<Mount::Type>(kind - kKinds.begin());
  for (const auto& [name, value] : mount.options) {
    if (std::ranges::count(split(kind->options, ' '), name) == 0)
      throw mistake("the option " + quote(name) + " of a " + type + " mount is not supported");
  }
  const auto has = [&](const char* name) { return mount.options.contains(name); };
  if (!has("target") && !(mount.type == Mount::Type::secret && (has("id") || has("source"))))
    throw mistake("a " + type + " mount needs a target");
  return mount;
}

}  // namespace dsec::dockerfile
