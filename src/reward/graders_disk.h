#pragma once

#include "reward/selection.h"

namespace dsec::reward {

// The disk of a grader: the sandbox's images, its kept changes, and the tests. Every call may block.
class GradersDisk {
 public:
  // `tests` may be null.
  GradersDisk(node::Services& services, const VerifySpec& spec, const node::Record& record,
              backend::Origin source, const image::Stack* tests);

  void read(const image::Source& changes);  // Only this needs the sandbox to stand still.
  backend::Origin finish(Review& review);

 private:
  std::shared_ptr<const image::Stack> stack_with(node::Services& services, const image::Stack* tests) const;
  std::vector<image::Volume> tests_volumes() const;
  void keep(const image::Source& changes);

  image::Store& store_;
  const VerifySpec& spec_;
  backend::Origin source_;
  backend::Origin origin_;
  image::View images_;
  image::View tests_;
  Selection selection_;
  Review review_;
};

}  // namespace dsec::reward
