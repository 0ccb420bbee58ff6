#pragma once

#include "e2b/visit.h"

namespace dsec::e2b {

struct Listed {
  double created_at;
  std::string name;
  json::object description;
};

// The page that `limit`, `nextToken` and `order` ask for, by default with the newest first. A token is the
// last item's place in that order, so it outlasts the item.
Task<> answer_page(Visit& visit, std::vector<Listed> all);

}  // namespace dsec::e2b
