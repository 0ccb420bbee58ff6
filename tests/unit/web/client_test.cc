#include "web/client.h"

#include "support/errors.h"

namespace dsec::web {
namespace {

// So does one with no route to its host.
TEST(Client, OutlivesATransferThatFailsBeforeItHasAConnection) {
  const Client client(Code::store_unavailable);
  const Request request{
      .url = "http://127.0.0.1:1/", .heeds_proxies = false, .proxy = "unknown://127.0.0.1:1"};
  for (int round = 0; round < 3; ++round)
    EXPECT_TRUE(test::fails_with(Code::store_unavailable, "proxy", [&] { client.send(request); })) << round;
}

}  // namespace
}  // namespace dsec::web
