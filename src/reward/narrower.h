#pragma once

#include "reward/selection.h"
#include "tree/relay.h"

namespace dsec::reward {

// Passes on only those changes that bear on what is kept, and keeps the source out of the rest. Past the
// spec's limits it throws Code::limit_exceeded, as the sandbox's fault.
class Narrower : public tree::Relay {
 public:
  Narrower(tree::Sink& next, const Selection& selection, const VerifySpec& spec)
      : Relay(next), selection_(selection), spec_(spec) {}

  bool wants(const tree::Entry& entry) override;
  size_t most_names_in(const std::string& directory) override;
  void begin(const tree::Entry& entry) override;

 private:
  bool bears_on_kept(const std::string& path) const;
  void count_file();

  const Selection& selection_;
  const VerifySpec& spec_;
  int64_t files_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace dsec::reward
