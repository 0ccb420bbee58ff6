#pragma once

#include "async/stream.h"
#include "node/node.h"
#include "rollout/records.h"

namespace dsec::rollout {

// A cluster's other nodes, as the node that leads a job needs them.
class Elsewhere {
 public:
  struct Berth {
    std::string node;              // Empty for this one.
    std::shared_ptr<void> ticket;  // To be held until its sandboxes have started.
  };
  enum class Standing { present, lapsed, forgotten };
  enum class Order { note, pause, resume, stop };
  using Session = std::function<async::Task<>(async::Stream&)>;

  virtual ~Elsewhere() = default;

  // One node for them all. Throws Code::unsupported if none could ever hold them.
  virtual async::Task<Berth> place(const std::vector<node::Creation>& creations) = 0;
  virtual void note_images(const node::SandboxSpec& spec) = 0;  // That this node is about to run.

  virtual std::vector<std::string> other_nodes() const = 0;  // Of its pool, with the lost ones.
  virtual Standing standing_of(const std::string& node) const = 0;

  // Runs the session on a line to the job's branch there. Throws Code::lease_lost if the job has a newer
  // lead.
  virtual async::Task<> connect(const std::string& node, const JobRecord& job, const Session& session) = 0;

  // For the job's sandboxes that are of no rollout, and gives their number. Every order tells of its former
  // leases. A node that is out of reach is passed over.
  virtual async::Task<size_t> order(const JobRecord& job, Order order) = 0;
};

}  // namespace dsec::rollout
