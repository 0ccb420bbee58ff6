#pragma once

#include <string>

#include "tree/entry.h"
#include "trunk/messages.h"
#include "wire/frame.h"

namespace dsec::guest {

inline constexpr int kCallFd = 3;  // In the process that serves one of the init's own calls.

// Stands for the host's sink, at the other end of that call.
class ChangesSender : public tree::Sink {
 public:
  bool wants(const tree::Entry& entry) override;
  size_t most_names_in(const std::string& directory) override { return ask({.directory = directory}).number; }
  void begin(const tree::Entry& entry) override;
  void write(std::string_view data) override;
  void finish() override;

  void skip(uint64_t bytes);
  trunk::Answer ask(const trunk::Question& question);

 private:
  void add(wire::Type type, std::string_view payload);
  void flush();

  std::string batch_;
};

}  // namespace dsec::guest
