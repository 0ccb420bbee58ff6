#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "vm/mapper.h"
#include "vm/state_file.h"

namespace dsec::vm {

Fd make_stand_in(uint64_t bytes, const std::vector<MapPiece>& pieces);  // See mapper.h.

// The memory of one run of a guest: the template's pages, those of its last snapshot, and what it writes.
// QEMU saves only devices, so a snapshot holds just the pages that differ from the template.
class Memory {
 public:
  // `own` may be null. The pages of a shared one stay shared until they are written.
  Memory(uint64_t bytes, std::span<const StateFile> bases, const StateFile* own, bool is_own_shared);

  int stand_in() const { return stand_in_.get(); }
  void find_in(pid_t qemu);  // Before the guest runs.

  // A base comes out in a few long runs, since each costs every guest a mapping.
  enum class Form { own, as_template, base_over_others, lone_base };
  void save(StateWriter& writer, Form form) const;

 private:
  using Pages = std::vector<bool>;

  Pages find_changed_pages() const;
  void read(const Pages& pages, const Pages& needs_zeros,
            const std::function<void(uint64_t offset, std::string_view pages)>& take) const;

  uint64_t bytes_;
  std::vector<trunk::Extent> of_base_;
  std::vector<trunk::Extent> inherited_;  // Mapped from its last snapshot.
  Fd stand_in_;
  pid_t qemu_ = 0;
  uint64_t address_ = 0;
};

}  // namespace dsec::vm
