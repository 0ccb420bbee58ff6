#include "cli/format.h"

#include <gtest/gtest.h>

#include <boost/json/parse.hpp>

namespace dsec::cli {
namespace {

TEST(Printable, KeepsOrdinaryText) { EXPECT_EQ(printable("naïve 沙箱 a\\b"), "naïve 沙箱 a\\b"); }

TEST(Printable, EscapesWhatSteersATerminal) {
  EXPECT_EQ(printable("\x1b[2J\r\n\x7f"), "\\u001b[2J\\u000d\\u000a\\u007f");
  EXPECT_EQ(printable("\xc2\x9b"), "\\u009b");  // The one-character form of "ESC [".
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), "\\u202e");
}

TEST(Printable, EscapesBytesThatAreNotUtf8) {
  EXPECT_EQ(printable("\x9b[\xc3"), "\\x9b[\\xc3");
  EXPECT_EQ(printable("\xc0\x9b"), "\\xc0\\x9b");  // ESC, overlong.
  EXPECT_EQ(printable("\xe2\x1b"), "\\xe2\\u001b");
}

TEST(Table, AlignsWhatIsShown) {
  EXPECT_EQ(format_table({{"A", "B", "C"}, {"é\n", "x", ""}}), "A        B  C\né\\u000a  x\n");
}

TEST(Json, ParsesBackToTheSameValue) {
  const auto value =
      boost::json::parse(R"({"k\u009b": ["\u001b\u007f", 0.5, 3, null, {}, [], {"a": true}]})");
  const std::string text = format_json(value);
  EXPECT_EQ(boost::json::parse(text), value);
  EXPECT_EQ(text.find_first_of("\x1b\x7f\x9b"), std::string::npos);
  EXPECT_NE(text.find(" 0.5,\n"), std::string::npos);
}

TEST(Bytes, UseBinaryUnits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(format_bytes(uint64_t{1} << 50), "1024.0 TiB");
}

}  // namespace
}  // namespace dsec::cli
