#pragma once

#include "docker/visit.h"

namespace dsec::docker {

// The query `filters` of a listing.
class Filters {
 public:
  Filters(const Visit& visit, std::initializer_list<std::string_view> known);  // Refuses the others.

  bool has(const std::string& name) const { return values_.contains(name); }

  // Whether any value of that filter matches, or it has none.
  bool pass(const std::string& name, const std::function<bool(const std::string&)>& matches) const;
  bool pass_labels(const json::object& labels) const;  // All must match.

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace dsec::docker
