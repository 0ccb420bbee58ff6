#include "vm/dhcp.h"

#include <gmock/gmock.h>

#include <random>

namespace dsec::vm {
namespace {

using namespace std::string_literals;

std::string dhcp_request(const std::string& options) {
  return "\x01\x01\x06\x00"s + "NAME" + std::string(228, '\0') + "\x63\x82\x53\x63" + options + "\xff";
}

TEST(Dhcp, OffersTheOneAddressWithItsRouterAndNameServer) {
  const std::string offer = answer_dhcp(dhcp_request("\0\0\x35\x01\x01"s), 0x01020304).value();
  EXPECT_EQ(offer.substr(4, 4) + offer.substr(16, 4), "NAME\x0a\x00\x02\x0f"s);
  for (const std::string& option :
       {"\x35\x01\x02"s, "\x03\x04\x0a\x00\x02\x02"s, "\x06\x04\x01\x02\x03\x04"s})
    EXPECT_THAT(offer.substr(240), testing::HasSubstr(option));
}

TEST(Dhcp, RefusesAnAddressThatAnotherNetworkHasLeased) {
  EXPECT_EQ(answer_dhcp(dhcp_request("\x35\x01\x03\x32\x04\x0a\x00\x02\x0f"s), 0).value().at(242), 5);
  EXPECT_EQ(answer_dhcp(dhcp_request("\x35\x01\x03\x32\x04\xc0\xa8\x00\x02"s), 0).value().at(242), 6);
}

TEST(Dhcp, IgnoresFirmwareAndNonsense) {
  EXPECT_FALSE(answer_dhcp(dhcp_request("\x35\x01\x01\x3c\x09PXEClient"), 0));
  std::mt19937 random(11);
  for (int round = 0; round < 2000; ++round) {
    std::string options(random() % 20, '\0');
    for (char& byte : options) byte = static_cast<char>(random() % 53);  // Never a message's type.
    const std::string request = dhcp_request(options);
    EXPECT_FALSE(answer_dhcp(request.substr(0, request.size() - random() % 30), 0));
  }
}

}  // namespace
}  // namespace dsec::vm
