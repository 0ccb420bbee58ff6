#include "codec/json.h"

#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/clock.h"

namespace dsec::codec {
namespace {

// A trainer knows a result that it has seen by when it was submitted, whichever nodes that has passed.
TEST(Json, ATimeIsReadBackExactly) {
  for (int round = 0; round < 10'000; ++round) {
    const boost::json::value time = unix_now();
    for (const std::string& text : {boost::json::serialize(time), to_plain_json(time)})
      ASSERT_EQ(boost::json::parse(text).to_number<double>(), time.get_double()) << text;
  }
}

}  // namespace
}  // namespace dsec::codec
