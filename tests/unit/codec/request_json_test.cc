#include "codec/request_json.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace dsec::codec {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(RequestJson, CountsValuesAndNotWhatStringsHold) {
  const JsonBounds bounds{.values = 4, .depth = 2};
  EXPECT_EQ(parse_request_json(R"([",,[{\",,", "\\", 3])", "it", bounds).as_array().size(), 3);
  EXPECT_THAT([&] { parse_request_json(R"(["\\", 2, 3, 4])", "it", bounds); },
              ThrowsMessage<Error>(HasSubstr("at most 4 values")));
  EXPECT_THAT([&] { parse_request_json("[[[]]]", "it", bounds); },
              ThrowsMessage<Error>(HasSubstr("at most 2 deep")));
}

}  // namespace
}  // namespace dsec::codec
