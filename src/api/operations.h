#pragma once

#include "api/route.h"

namespace dsec::api {

// A route on a sandbox, as its log knows it. Routes that only look have none.
struct Logged {
  enum class Body { none, json, json_line, bytes };

  // What becomes of one with a key, if the node dies while it runs.
  enum class Repeat {
    joins,       // The agent has it, under an id that comes from the key.
    runs_again,  // To do it twice is to do it once.
    is_unknown,
    takes_no_key,
  };

  std::string_view name;
  std::string_view method;
  std::string_view path;  // After the sandbox's id.
  Body body;
  Repeat repeat;
  std::string_view reply = {};  // The type of one that is not JSON.

  bool can_be_replayed() const {
    return !path.ends_with("loan") && !path.ends_with("tunnel") && name != "fork";
  }
};

const Logged* find_logged(const Route& route);
const Logged* find_logged(std::string_view name);  // Of two routes for one operation, the one that streams.
const Route& route_of(const Logged& logged);

// The argument that the second `*` of its path stands for, if it has one.
std::string_view part_of(const Logged& logged);

}  // namespace dsec::api
