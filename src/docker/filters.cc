#include "docker/filters.h"

#include "base/text.h"

namespace dsec::docker {

// Values come as a list, or as the keys of an object.
Filters::Filters(const Visit& visit, std::initializer_list<std::string_view> known) {
  for (const auto& [name, given] : foreign::parse_object(visit.query("filters"), "filters")) {
    if (std::ranges::count(known, std::string_view(name)) == 0)
      throw unsupported("the filter " + quote(name));
    if (given.is_object()) {
      for (const auto& each : given.get_object()) values_[name].emplace_back(each.key());
    } else if (given.is_array() && std::ranges::all_of(given.get_array(), &json::value::is_string)) {
      for (const json::value& each : given.get_array()) values_[name].emplace_back(each.get_string());
    } else {
      throw Objection(400, "invalid filter " + quote(name));
    }
  }
}

bool Filters::pass(const std::string& name, const std::function<bool(const std::string&)>& matches) const {
  return !has(name) || std::ranges::any_of(values_.at(name), matches);
}

bool Filters::pass_labels(const json::object& labels) const {
  return !has("label") || std::ranges::all_of(values_.at("label"), [&](std::string_view wanted) {
    const size_t equals = wanted.find('=');
    const json::value* const value = labels.if_contains(wanted.substr(0, equals));
    return value != nullptr &&
           (equals == std::string_view::npos || *value == json::value(wanted.substr(equals + 1)));
  });
}

}  // namespace dsec::docker
