#include "net/gateway/name_table.h"

#include <gtest/gtest.h>

#include <set>

#include "net/ranges.h"

namespace dsec::net {
namespace {

TEST(NameTable, EachNameHasItsOwnAddressAndOneInUseIsNotForgotten) {
  NameTable table;
  const Address kept = table.address_for("kept.test");
  const Address idle = table.address_for("idle.test");
  std::set<Address> given{kept, idle};
  for (size_t number = 0; number < NameTable::kMaxNames - 1; ++number) {
    const Address address = table.address_for(std::to_string(number) + ".test");
    ASSERT_TRUE(kNameAddresses.contains(address) && address != kGatewayAddress &&
                given.insert(address).second);
    ASSERT_EQ(table.name_at(kept), "kept.test");
  }
  EXPECT_EQ(table.name_at(idle), "");
  EXPECT_EQ(table.address_for("kept.test"), kept);
}

}  // namespace
}  // namespace dsec::net
