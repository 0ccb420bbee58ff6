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
  bool has_state() const;
  bool has_3d() const { return !plan_.computer.render_node.empty(); }
  Console& console() { return console_; }
  Link& link() { return link_; }

  // Boots it, or restores its latest state. After a failure it is as it was. Throws Code::unreadable_data if
  // no later try can do better.
  void run();

  // After a failure it runs on. With 3D it can only be kept in memory.
  enum class Keeping { for_template, for_forks, for_image, for_long, in_memory };
  void put_to_sleep(Keeping keeping, bool has_hushed_agent);
  bool has_hushed_agent() const { return has_hushed_agent_; }  // As it last woke.

  bool is_running() const { return running_ != nullptr && !is_stopping_; }
  int line() const { return running_ ? running_->line.get() : -1; }
  bool has_closed_line() { return std::exchange(has_closed_line_, false); }  // Since the last call.

  // While it runs. QEMU can write the scratch file, and the last call moves what that holds to a new one.
  const Qemu& qemu() const { return *running_->qemu; }
  Monitor& monitor() { return *running_->monitor; }
  int scratch_file() const { return running_->scratch.get(); }
  Fd empty_scratch_file() const;

  void watch(Polls& polls) const;
  void advance(const Polls& polls);  // Throws why the guest has ended.
  void throw_if_ended();

 private:
  struct Running {
    std::optional<Memory> memory;
    Fd scratch;
    Fd line;
    std::optional<Monitor> monitor;
    std::optional<Qemu> qemu;
    std::string machine;
  };

  void restore();
  void launch(Running& running, const Description* state, std::vector<int> inherited);
  std::optional<StateFile> open_state(const char* file) const;
  std::vector<uint64_t> disk_lengths() const;
  std::vector<StateFile> open_bases();
  std::vector<const Disk*> merge_chains(size_t most_layers);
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
  bool is_stopping_ = false;  // Or kept in memory.
  bool has_hushed_agent_ = false;
  bool has_closed_line_ = false;
  std::optional<Error> ending_;
};

}  // namespace dsec::vm
