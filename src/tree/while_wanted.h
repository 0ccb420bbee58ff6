#pragma once

#include <functional>

#include "base/error.h"
#include "tree/relay.h"

namespace dsec::tree {

// Passes a tree on, and throws Code::unavailable once nobody waits for it.
class WhileWanted : public Relay {
 public:
  WhileWanted(Sink& next, std::function<bool()> is_wanted) : Relay(next), is_wanted_(std::move(is_wanted)) {}

  void begin(const Entry& entry) override {
    check();
    Relay::begin(entry);
  }
  void write(std::string_view data) override {
    check();
    Relay::write(data);
  }

 private:
  void check() const {
    if (!is_wanted_()) throw Error(Code::unavailable, "it was cancelled");
  }

  std::function<bool()> is_wanted_;
};

}  // namespace dsec::tree
