#pragma once

#include <boost/json/object.hpp>

#include "base/error.h"

// E2B's SDK chooses its exception by a status or a code, which means one thing from E2B's API and another
// from a sandbox's envd.
namespace dsec::e2b {

enum class Speaker { api, envd, envds_rpc };

struct Refusal {
  int status;
  boost::json::object body;
};

Refusal refusal_for(const Error& error, Speaker speaker);

bool is_gone(const Error& error);  // The sandbox.

// An SDK's own time limit has run out.
inline Error timed_out(std::string what) {
  return Error(Code::deadline_exceeded, std::move(what)).blamed_on(Fault::request);
}

}  // namespace dsec::e2b
