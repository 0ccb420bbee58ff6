#pragma once

#include <unordered_map>

#include "cluster/questions.h"
#include "cluster/slots.h"

namespace dsec::cluster {

// A gateway's question to a key's home: on which node is it, or is it to be?
struct BindRequest {
  std::string digest;
  std::string proposed;        // For a key that is not bound. Empty only to look.
  std::string refuser;         // The last that this caller was given, which has done nothing with it.
  std::string refusal;         // And why.
  std::string hold;            // That binding's `home_run`, if it was exclusive.
  bool replaces_lost = false;  // A binding to a node that is lost counts as none.
  int64_t home_since = 0;      // Member::present_since, as the caller knows it.
};

struct Binding {
  std::string birth;          // Empty if it is not bound.
  bool is_exclusive = false;  // Nobody else has been told, so this caller may still change it.
  std::string home_run;
};

boost::json::object encode(const BindRequest& request);
BindRequest decode_bind_request(const boost::json::object& object);
boost::json::object encode(const Binding& binding);
Binding decode_binding(const boost::json::object& object);

// The bindings of the keys and jobs whose home this node is. It lives on the loop's thread.
//
// None is stored: a sandbox's id holds its key's digest, so a new home gathers them from the other nodes.
// Each that answers also raises a fence, and from then on refuses what an earlier home has bound. So nothing
// that was on its way can land unseen. A node that has restarted has no fence, and refuses until it is asked
// again.
class KeyHomes {
 public:
  KeyHomes(async::Loop& loop, Roster& roster, Links& links, std::string self, double lost_after);

  // Throws Code::unavailable if this is not its home, or can't know yet.
  async::Task<Binding> bind(const BindRequest& request);

  void stop();

 private:
  struct Bound {
    std::string birth;
    bool is_exclusive = false;
    async::Clock::time_point used_at;
  };

  struct Source {
    int64_t announced = 0;
    Slots wanted;   // To ask it about.
    Slots awaited;  // Those in which no new key is bound until it has answered.
    bool is_asked = false;
  };

  void follow_roster();
  void forget_slots(const Slots& slots);
  void gather_all(const Slots& slots, bool is_awaited);
  void gather(const std::string& node, const Slots& slots, bool is_awaited);
  async::Task<> keep_asking(std::string node);
  void take(const boost::json::object& answer, const Slots& slots);
  async::Task<> await_sources(size_t slot, const std::string& only);
  void prune();

  async::Loop& loop_;
  Roster& roster_;
  Links& links_;
  std::string self_;
  async::Duration lost_after_;
  std::string run_;
  int64_t present_since_ = 0;
  HomeTable table_;
  Slots own_;
  std::unordered_map<std::string, Bound> bindings_;
  std::map<std::string, Source> sources_;
  size_t asked_ = 0;  // Of the sources.
  size_t prune_at_;
  std::optional<async::Clock::time_point> prunes_before_;
  async::Event has_answer_;
  async::Event is_stopped_;
  Roster::Subscription subscription_;
};

// The other side of that, on every node.
class Fences {
 public:
  // Gives the slots that a home asks about. Throws if a home with a later roster has asked.
  Slots raise(const boost::json::object& request);

  const char* find_refusal(const Errand& errand) const;  // Null if its binding stands.

 private:
  struct Fence {
    std::string home_run;
    int64_t revision = 0;
    async::Clock::time_point raised_at;
  };
  std::vector<Fence> fences_{kSlots};
};

}  // namespace dsec::cluster
