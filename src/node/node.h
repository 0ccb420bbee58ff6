#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "async/cancellation.h"
#include "node/call.h"
#include "node/sandbox.h"
#include "node/services.h"

namespace dsec::node {

struct Creation {
  SandboxSpec spec;
  std::optional<std::string> key;
  double timeout = 300;
  iam::Owner owner;
  WantedImages images;
  Course course;
  Start start;
  boost::json::object arguments;  // As its log shows them.
  std::string rollout;
  bool is_worker = false;
  bool is_by_worker = false;
  std::string birth;         // For a key whose sandbox has moved here: the node that its id names.
  iam::Ledger::Charge room;  // If any, its charge is taken out of this, and so can't be refused.
};

// The last part of the id that a key gives.
std::string digest_of_key(const std::string& project, const std::string& rollout, const std::string& key);

// The sandboxes of one machine. It lives on the loop's thread.
class Node {
 public:
  // Adopts the sandboxes that outlived the last node process, and removes what is left of the others.
  explicit Node(Services& services);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  // Returns a running sandbox. After an error or a cancellation, none is left running. The same key
  // gives the same sandbox, within a project.
  async::Task<SandboxInfo> create(const Creation& creation, async::Cancellation& cancellation);

  // What a creation would count as, and the id that one with a key gives.
  iam::Amounts need_for(const Creation& creation) const;
  std::string id_for(const std::string& project, const std::string& rollout, const std::string& key) const;

  // Returns that many running sandboxes with the disk and settings of one. After an error or a cancellation,
  // none that it began is left. The same key gives the same ones.
  async::Task<std::vector<SandboxInfo>> fork(const std::string& id, const ForkSpec& spec,
                                             async::Cancellation& cancellation);

  // For the node's own work, which ends with its process. The sandbox is still to start, and the images of
  // its spec are only a remark. It uses `gpu_device` beside whoever has that. A grader is for its caller to
  // charge.
  async::Task<std::shared_ptr<Sandbox>> begin_transient(const SandboxSpec& spec, const iam::Owner& owner,
                                                        const backend::Origin& origin, const Reach& reach,
                                                        std::optional<std::string> gpu_device = {});

  async::Task<std::shared_ptr<Sandbox>> require_live(const std::string& id);
  std::shared_ptr<Sandbox> find_live(const std::string& id) const;
  std::vector<std::shared_ptr<Sandbox>> find_live(const Filter& filter) const;
  const std::map<std::string, std::shared_ptr<Sandbox>>& live() const { return live_; }
  bool has_named(const std::string& project, const std::string& job,
                 const std::string& name) const;  // As a rule would.

  // Where a sandbox is or was. The second is the error for an id that has none.
  async::Task<std::optional<iam::Place>> place_of(const std::string& id);
  Error unknown(const std::string& id) const;

  // These also answer for a sandbox that has ended. Inspecting surveys its disk first. Stopping returns when
  // nothing is left of it.
  async::Task<SandboxInfo> inspect(const std::string& id);
  async::Task<SandboxInfo> stop(const std::string& id, const std::string& why);

  // `change` is Sandbox::pause or Sandbox::resume.
  using Change = async::Task<> (Sandbox::*)();
  async::Task<SandboxInfo> change(const std::string& id, Change change);

  // After an error the old rules stay. The second gives a JSON list, for a sandbox that has ended too.
  async::Task<SandboxInfo> set_network_rules(const std::string& id, const net::Rules& rules,
                                             bool is_by_worker);
  async::Task<std::string> network_refusals(const std::string& id);

  // For a sandbox that has ended too. It leaves a paused one paused.
  async::Task<std::vector<Finding>> audit(const std::string& id);

  // Oldest first.
  async::Task<std::vector<SandboxInfo>> list(const Filter& filter, bool with_ended);
  async::Task<std::vector<SandboxInfo>> stop_all(const Filter& filter, const char* why);
  async::Task<std::vector<SandboxInfo>> stop_each(const std::vector<std::shared_ptr<Sandbox>>& sandboxes,
                                                  const std::string& why);
  size_t count(const Filter& filter) const { return find_live(filter).size(); }

  // Stops the sandboxes in and under it, and removes their records.
  async::Task<> forget_project(const std::string& project);

  // See change_together().
  async::Task<std::vector<SandboxInfo>> change_job(const Filter& job, Change change);

  // A move to another node of the shared store is save() here, arrive() there, and then disown() here and
  // discard_parcel() anywhere. A VM keeps its memory, and a container only its disk.
  std::optional<Error> why_immovable(const Sandbox& sandbox) const;

  // Returns a manifest, which holds secrets. The sandbox stays paused, also after an error. To resume it
  // meanwhile is such an error.
  async::Task<boost::json::object> save(const std::string& id, async::Cancellation& cancellation);

  // Returns the sandbox paused, whatever its quota says. After an error the node has nothing of it.
  async::Task<SandboxInfo> arrive(const boost::json::object& manifest, async::Cancellation& cancellation);
  async::Task<> discard_parcel(const boost::json::object& manifest);

  // Ends it, or its arrival, and removes its record and log. An unknown id is no error.
  async::Task<> disown(const std::string& id);

  // For one of the calls in commands.h, process_calls.h, file_calls.h or ports.h.
  async::Task<std::unique_ptr<Call>> call(const std::string& id, async::Cancellation& cancellation);

  // From now on a call that is cut short leaves its command running, and pulls fail.
  void begin_stopping();

  // Lets go of the sandboxes, which run on.
  void detach();

 private:
  std::shared_ptr<Sandbox> keep(Record record, std::shared_ptr<const backend::Instance> instance,
                                const backend::Origin& origin = {}, const Past* past = nullptr);
  iam::Ledger::Charge charge_for(Record& record, const iam::Ledger::Charge& room = {}) const;
  std::shared_ptr<Sandbox> begin_creating(Record record, iam::Ledger::Charge charge,
                                          const backend::Origin& origin = {});
  Error lateness(const Sandbox& sandbox, double timeout) const;
  async::Task<std::shared_ptr<Sandbox>> find_or_begin_creating(Record wanted, const Creation& creation,
                                                               const Reach& reach);
  async::Task<> supervise(std::shared_ptr<Sandbox> sandbox);
  async::Task<std::optional<Record>> find_record(const std::string& id);
  async::Task<Record> find_ended(const std::string& id);
  async::Task<Evidence> find_evidence(const std::string& id);  // Of one that has ended.
  std::string id_with(std::string_view digits) const;
  static SandboxInfo describe(const Sandbox& sandbox);

  struct Model {
    Record record;
    backend::Origin origin;
  };
  async::Task<std::vector<std::string>> find_unmade(const std::vector<std::string>& ids);
  void require_room_for(Record record, int64_t count) const;
  async::Task<Model> find_model(const std::string& id, const ForkSpec& spec,
                                const std::vector<std::string>& ids, async::Cancellation& cancellation);

  async::Task<std::shared_ptr<Sandbox>> begin_arriving(const boost::json::object& manifest,
                                                       const std::atomic<bool>& is_wanted);

  void take_links_over();
  void introduce_peers(const std::shared_ptr<Sandbox>& sandbox) const;
  std::string find_peer(const Record& asker, const std::string& name, const Reach& reach) const;
  // It also links the sandboxes that the rules name.
  async::Task<Network> plan_network(const net::Rules& rules, const Record& record, const Reach& reach);

  Services& services_;
  std::map<std::string, std::shared_ptr<Sandbox>> live_;
  std::map<std::string, Record> unstored_ends_;         // What a full disk kept out of the records.
  std::map<std::string, std::atomic<bool>*> arriving_;  // Whether each is still wanted.
};

}  // namespace dsec::node
