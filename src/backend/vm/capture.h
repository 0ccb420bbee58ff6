#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "vm/plan.h"

namespace dsec::backend {

// The files of a sleeping guest, from which others start: a template, or the source of forks. They are hard
// links that only root may change, and this one's go with it.
class Capture {
 public:
  // Of the keeper's directory `machine`, which is not trusted. `parent` must stay open.
  Capture(int parent, int machine, bool is_template);
  Capture(int parent, const std::function<void(int directory)>& fill);  // Of the files that `fill` makes.
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  void link_into(int machine) const;
  std::vector<std::string> names() const;
  Fd open(const std::string& name) const;
  bool is_as_it_was() const;  // By its files' sizes and times.

  // Of the source of forks. They must see the very same bytes in their window.
  vm::Plan plan;
  std::vector<Fd> piece_files;
  std::shared_ptr<const cache::Reliance> reliance;
  std::vector<std::shared_ptr<const void>> holds;  // Of pieces that were opened for this.
  image::Hardware hardware;                        // Of a full VM.

 private:
  std::string describe_files() const;

  int parent_;
  std::string name_;
  Fd directory_;
  std::string files_;
};

void link_file(int from, const std::string& name, int into);

}  // namespace dsec::backend
