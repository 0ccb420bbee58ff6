#pragma once

#include "tree/entry.h"

namespace dsec::tree {

// Passes a tree on to another sink. For those that change or drop some of it.
class Relay : public Sink {
 public:
  explicit Relay(Sink& next) : next_(next) {}

  bool wants(const Entry& entry) override { return next_.wants(entry); }
  size_t most_names_in(const std::string& directory) override { return next_.most_names_in(directory); }
  void begin(const Entry& entry) override { next_.begin(entry); }
  void write(std::string_view data) override { next_.write(data); }
  void finish() override { next_.finish(); }

 protected:
  Sink& next() { return next_; }

 private:
  Sink& next_;
};

}  // namespace dsec::tree
