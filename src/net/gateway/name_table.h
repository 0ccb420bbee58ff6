#pragma once

#include <list>
#include <map>
#include <string>

#include "net/address.h"

namespace dsec::net {

// The addresses that stand for names in one sandbox. They come from a hash, so that one which a program has
// kept from an earlier gateway seldom means another name.
class NameTable {
 public:
  static constexpr size_t kMaxNames = 4096;  // Then the longest unused is forgotten.

  Address address_for(const std::string& name);
  std::string name_at(Address address);  // Empty if there is none.

 private:
  using Names = std::list<std::pair<Address, std::string>>;

  Names by_last_use_;
  std::map<Address, Names::iterator> by_address_;
};

}  // namespace dsec::net
