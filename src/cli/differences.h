#pragma once

#include <boost/json/fwd.hpp>
#include <string>

namespace dsec::cli {

// A difference that a replay has found, as lines for people.
std::string describe_difference(const boost::json::value& difference);

}  // namespace dsec::cli
