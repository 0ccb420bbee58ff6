#include "cli/top_view.h"

#include <gmock/gmock.h>

#include <boost/json/parse.hpp>

namespace dsec::cli {
namespace {

TopSample sample_at(int second, int starts, int started_at = 0) {
  boost::json::value status = boost::json::parse(R"({"nodes": [
    {"id": "silent", "state": "lost", "figures": null},
    {"id": "n", "state": "ready", "figures": {"host": "h", "cores": 2, "memory_bytes": 100, "available_bytes": 25,
      "load": 1, "sandboxes": {"running": 1, "paused": 0, "creating": 0}, "hindrance": null, "failed_starts": 0,
      "ends": {}, "requests": 0, "failures": {}, "fetched_bytes": 0}}]})");
  status.as_object()["at"] = second;
  boost::json::object& figures = status.at("nodes").at(1).at("figures").as_object();
  figures["started_at"] = started_at;
  figures["starts"] = starts;
  figures["start_seconds"] = {{"checks", 0.001 * starts}, {"queue", 0.25 * starts}};
  return {.status = status};
}

TEST(Top, GoesByTheDifferenceUnlessTheNodeHasRestarted) {
  using testing::HasSubstr;
  EXPECT_THAT(format_top(sample_at(10, 100), sample_at(12, 110), 1),
              AllOf(HasSubstr("5.0/s"), HasSubstr("queue 250.0 ms, checks 1.0 ms"), HasSubstr("silent"),
                    HasSubstr("and 1 more")));
  EXPECT_THAT(format_top(sample_at(10, 100), sample_at(12, 3, 11), 2),
              AllOf(HasSubstr(" 0.0/s, and"), HasSubstr("75% of")));
}

TEST(Top, SaysWhatHoldsStartsUpOnALineOfItsOwn) {
  TopSample sample = sample_at(10, 100);
  for (boost::json::value& node : sample.status.at("nodes").as_array()) {
    if (!node.at("figures").is_null()) node.at("figures").at("hindrance") = "the host has no memory to spare";
  }
  EXPECT_THAT(fit_to_screen(format_top(sample, sample, 2), 24, 80),
              testing::HasSubstr("holds starts up: the host has no memory to spare"));
}

TEST(Top, IsCutBetweenCharacters) { EXPECT_EQ(fit_to_screen("äöü\n\nabc\nd\n", 3, 2), "äö\n\nab"); }

}  // namespace
}  // namespace dsec::cli
