#pragma once

#include "backend/fncall/interpreter.h"
#include "backend/fncall/room.h"

namespace dsec::backend {

// The container of one run. Once it is made, its program's process is there and waits for its order.
class Cell {
 public:
  // Without an interpreter it is cold.
  Cell(const LaneSite& site, RoomGroup& group, const Interpreter* interpreter, bool renews_network);
  Cell(const Cell&) = delete;
  Cell& operator=(const Cell&) = delete;
  ~Cell() { end(); }

  Ran run(const Run& run);

 private:
  void end() const;

  Room room_;
  bool is_warm_;
  Fd init_;
};

}  // namespace dsec::backend
