#pragma once

#include <memory>
#include <optional>

#include "base/error.h"
#include "base/polls.h"
#include "vm/console.h"
#include "vm/disks.h"
#include "vm/link.h"
#include "vm/memory.h"
#include "vm/monitor.h"
#include "vm/plan.h"
#include "vm/qemu.h"

namespace dsec::vm {

// A guest, which is either in a running QEMU or asleep in its directory. It knows nothing of what runs
// inside.
class Machine {
 public:
  Machine(Plan plan, std::vector<Fd> fds);  // Those of a Launch.

  const Plan& plan() const { return plan_; }
  std::vector<int> piece_files() const;
  int fd(LaunchFd which) const { return fds_[which].get(); }
  bool has(const char* file) const;
  Console& console() { return console_; }
  Link& link() { return link_; }

  // Boots it, or restores its latest state. After a failure it is as it was. Throws Code::unreadable_data if
  // no later try can do better.
  void run();

  // After a failure it runs on.
  enum class Keeping { for_template, for_forks, for_long };
  void put_to_sleep(Keeping keeping);

  bool is_running() const { return running_ != nullptr; }
  const Qemu& qemu() const { return *running_->qemu; }
  int line() const { return running_ ? running_->line.get() : -1; }

  void watch(Polls& polls) const;
  void advance(const Polls& polls);  // Throws why the guest has ended.

 private:
  struct Running {
    std::optional<Memory> memory;
    Fd devices;  // Through which QEMU saves them.
    Fd line;
    std::optional<Monitor> monitor;
    std::optional<Qemu> qemu;
    std::string machine;
  };

  void launch(Running& running, const Description* state, std::vector<int> inherited);
  std::optional<StateFile> open_state(const char* file) const;
  std::vector<uint64_t> disk_lengths() const;
  std::vector<const Disk*> merge_long_chains();
  void write_state(Keeping keeping);
  void note(std::string_view event, const boost::json::object& data);
  Error failure_of_disk(const boost::json::object& event) const;

  Plan plan_;
  std::vector<Fd> fds_;
  std::vector<Disk> disks_;
  Console console_;
  Link link_;
  std::unique_ptr<Running> running_;
  std::optional<std::string> base_stamp_;
  bool has_slept_ = false;
  bool is_stopping_ = false;
  std::optional<Error> ending_;
};

}  // namespace dsec::vm
