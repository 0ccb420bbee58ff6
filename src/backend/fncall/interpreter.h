#pragma once

#include <string>

#include "backend/fncall/room.h"

namespace dsec::backend {

// A lane's warm Python. It has a read-only container of its own, and is never told anything of a call.
class Interpreter {
 public:
  Interpreter(const LaneSite& site, const Cgroups& cgroups, const Warmth& warmth);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  // Waits for its imports. Returns why it can't be forked, or nothing.
  std::string await_warmth() const;

  // `from_init` is what the cell's PID 1 has sent.
  void fork_into(Room& cell, const std::vector<Fd>& from_init) const;

  // What makes a fork go on to the program.
  static std::string order_for(const Run& run);

 private:
  RoomGroup group_;
  Room room_;
};

}  // namespace dsec::backend
