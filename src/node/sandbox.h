#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "async/event.h"
#include "async/watch.h"
#include "node/audit/finding.h"
#include "node/capacity/rate.h"
#include "node/layer_blame.h"
#include "node/network/sandbox_link.h"
#include "node/parcel.h"
#include "node/pausing.h"
#include "node/precedents.h"
#include "node/record.h"
#include "node/services.h"

namespace dsec::node {

// One sandbox's life on the node's loop: creating, running or paused, stopping, ended.
class Sandbox {
 public:
  // While one lives, the sandbox is not idle.
  class Activity {
   public:
    explicit Activity(Sandbox& sandbox);
    Activity(const Activity&) = delete;
    Activity& operator=(const Activity&) = delete;
    ~Activity();

    // For one that may last for hours. It still holds off the stop, and no longer keeps memory from swap.
    void quieten();

   private:
    Sandbox& sandbox_;
    bool is_quiet_ = false;
  };

  // With an instance, the sandbox is one that already runs. With an origin, it starts from that and not from
  // the images that its record names. With a past too, it comes from another node, and starts paused.
  Sandbox(Services& services, Record record, std::shared_ptr<const backend::Instance> instance,
          backend::Origin origin = {}, const Past* past = nullptr);

  // Starts the sandbox, watches it until it ends, and removes it. Never throws.
  async::Task<> live();

  // Asks for the end. The first reason stands.
  void end(EndReason reason, std::string message);
  void give_up_start(const Error& why);  // Unless it has started.
  void end_as_moved();                   // It leaves no record, and is not examined.

  // Ends it as lost if the process that served its layers has died, or its disk has lost writes. True if so.
  bool end_if_storage_is_lost();

  // For one whose agent has gone, or whose guest has. Ends it, and returns why.
  Error note_death();

  // Makes live() return and leave a running sandbox as it is, for the next node process.
  void detach();

  // Returns when it runs, or false when the time ran out first. Throws why it never will, once nothing
  // is left of it.
  async::Task<bool> wait_until_running(async::Duration patience);
  async::Task<> wait_until_gone();
  async::Task<bool> wait_until_let_go(async::Duration patience) { return is_let_go_.wait(patience); }
  bool is_let_go() const { return is_let_go_.is_set(); }

  // After an error nothing has changed. The second must not fail for want of a disk, and never throws.
  async::Task<> change_course(const std::function<void(Course&)>& change);
  async::Task<> note_in_course(const std::function<void(Course&)>& change);

  // These wait until it has started, and throw why it has ended. See Pausing.
  async::Task<> pause();
  async::Task<> freeze();  // A pause that leaves its memory where it is.
  async::Task<> resume();
  bool has_moved_out() const { return has_moved_out_; }
  bool has_moved_in() const { return has_moved_in_; }
  bool is_paused() const { return pausing_.is_paused(); }
  std::optional<async::Duration> since_pause() const { return pausing_.since_pause(); }

  // True until it is resumed or killed. That may be asked on any thread.
  std::function<bool()> while_paused() const {
    return [was_paused = is_paused(), is_unchanged = pausing_.until_next_change()] {
      return was_paused && is_unchanged();
    };
  }

  // Likewise, but a pause goes on. With null it keeps its rules, and only gets a link. After an error it has
  // the old ones.
  async::Task<> change_network(const Network* wanted);

  // These too wait until it has started. The last two freeze it meanwhile, and `read` runs on a thread.
  async::Task<backend::Origin> origin();
  async::Task<> read_changes(const std::function<void(const image::Source& changes)>& read,
                             async::Cancellation& cancellation);
  async::Task<backend::Origin> snapshot(async::Cancellation& cancellation);  // Its disk as it is now.

  // What its forks start from. A VM's have its memory too.
  async::Task<backend::Origin> branch(async::Cancellation& cancellation);

  async::Task<backend::Computer::Packing> begin_packing(bool with_memory,
                                                        async::Cancellation& cancellation);  // Of a full VM.
  async::Task<std::string> console();  // Of a VM. It leaves a paused one paused.

  // Its audit, but for what the gateway refused. Never throws.
  async::Task<std::vector<Finding>> examine();

  // Whether it is clear of having filled the node's disk, by a new survey. False once it has ended.
  async::Task<bool> has_written_little();

  // Gives the workdir to the sandbox's user. Unless `even_if_there`, only one that has to be made.
  async::Task<> prepare(bool even_if_there);

  // Gives the gateway the stored rules, and keeps trying. Never throws.
  async::Task<> restore_link();

  // Whether its agent is new enough. It must be running.
  async::Task<bool> has_level(uint32_t level);

  async::Task<> store_precedents(std::vector<int64_t> hashes);

  // Joins a survey that is under way. It goes on when the time is up.
  async::Task<> survey_disk(async::Duration patience);

  const Record& record() const { return record_; }
  SandboxInfo info() const;  // Without usage.
  State state() const;
  bool is_creating() const { return state_ == State::creating; }
  bool has_calls() const { return activities_ > 0; }
  bool is_queued() const { return is_queued_; }
  bool waits_for_gpu() const { return is_creating() && record_.spec.gpu && !gpu; }
  bool record_is_stale() const { return !end_is_stored_ && !start_error_; }

  // Null before the start, and from the moment that the end is asked for.
  std::shared_ptr<const backend::Instance> instance() const { return record_.end ? nullptr : instance_; }

  // Commands that have run or may be running. While there is none, the sandbox has done nothing.
  uint64_t commands = 0;
  bool has_had_file_calls = false;  // An agent's tools may be these alone.
  uint64_t timeouts = 0;            // These two count awaited commands.
  uint64_t cut_outputs = 0;
  Precedents precedents;
  LayerBlame layers;
  SandboxLink link;
  Gpus::Lease gpu;
  iam::Ledger::Charge charge;              // Until nothing is left of it.
  boost::json::object creation_arguments;  // For the first entry of its log.
  Rate cpu_rate;
  size_t gradings = 0;
  async::Turnstile uncharged_grading{1};
  // By id: those that its rules let it reach, which resume with it; and those whose rules have named it.
  std::map<std::string, std::weak_ptr<Sandbox>> peers;
  std::map<std::string, std::weak_ptr<Sandbox>> users;
  size_t creators = 0;        // The clients that wait for its start.
  bool is_unclaimed = false;  // A fork that no caller has been given yet.
  PassingNotes passing_notes;
  std::set<async::Event*> listeners;  // Set when its course changes, and when it is let go.
  async::Turnstile main_turns{1};
  async::Cancellation letting_go;  // For the one who follows its main process.

 private:
  // Also how late the stop of an idle sandbox can be, if its idle time is shorter than this.
  static constexpr async::Duration kCheckInterval = std::chrono::seconds(1);

  async::Task<> start();
  void enter(Stage stage);
  async::Task<> wait_for_admission();
  async::Task<bool> isolate(const backend::Limits& limits);
  async::Task<> store_record();
  async::Task<> await_boot();
  async::Task<> log_creation();
  async::Task<> watch();
  async::Task<> end_if_idle();
  async::Clock::time_point last_call_of_users() const;
  async::Task<> require_pausable();
  async::Task<> hold_still(const Pausing::Work& work, async::Cancellation& cancellation);
  async::Task<> resume_peers();
  async::Task<> kill();
  async::Task<> change_pause(async::Task<> change);
  async::Task<> store_network(const Network& network);
  async::Task<> remove();
  void free_agent() const;
  void let_go();
  void take_course(Course course);
  void announce_change();
  async::Duration time_to_deadline() const;
  async::Task<> meet_deadline();
  async::Task<> stand_deadline_still();
  void end_if_spent();

  Services& services_;
  Record record_;
  State state_;
  backend::Origin origin_;  // Until it has started.
  std::shared_ptr<const backend::Instance> instance_;
  std::optional<uint32_t> agent_level_;  // Unknown for an adopted one, until it is asked.
  Pausing pausing_;
  async::Turnstile disk_read_turns_{1};
  async::Turnstile course_turns_{1};
  std::unique_ptr<Admission::Pass> pass_;
  std::shared_ptr<Vitals> vitals_ = std::make_shared<Vitals>();
  std::shared_ptr<async::Event> survey_is_over_;
  std::shared_ptr<async::Turnstile> examination_turns_;
  std::shared_ptr<journal::Log> log_;  // Null for a transient one.
  std::optional<Error> start_error_;
  std::optional<Error> given_up_for_;
  Evidence evidence_;                   // Gathered as it ends.
  std::atomic<bool> is_wanted_ = true;  // Read by a start that has waited for its thread.
  async::Cancellation ending_;
  std::optional<async::Watch> exit_;
  async::Event settled_;  // It runs, or is gone.
  async::Event gone_;
  async::Event is_let_go_;  // It is gone, or detached.
  size_t activities_ = 0;
  size_t loud_activities_ = 0;
  async::Clock::time_point last_active_;
  async::Clock::time_point last_call_ = async::Clock::now();
  bool is_checking_ = false;  // That the agent is not stuck, while something waits for it.
  bool is_queued_ = false;
  bool is_detached_ = false;
  bool has_moved_in_ = false;
  bool has_moved_out_ = false;
  bool end_is_stored_ = false;
};

}  // namespace dsec::node
