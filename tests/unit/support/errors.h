#pragma once

#include <gmock/gmock.h>

#include <ostream>
#include <string>

#include "base/error.h"

namespace dsec {

inline void PrintTo(Code code, std::ostream* out) { *out << name_of(code); }

}  // namespace dsec

namespace dsec::test {

// Whether `action` throws an Error of that code, with `text` in its message.
template <typename Action>
testing::AssertionResult fails_with(Code code, const std::string& text, Action action, int os_error = 0) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(text) != std::string::npos &&
        (os_error == 0 || error.os_error() == os_error)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << name_of(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace dsec::test
