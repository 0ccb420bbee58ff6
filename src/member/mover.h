#pragma once

#include "member/scout.h"

namespace dsec::member {

// Moves sandboxes to other nodes, and takes theirs.
//
// The copy starts, paused, before anything is decided. Then one write to etcd says whose the sandbox is, on
// condition that neither node has announced itself since. Both have marked it on their disks beforehand, and
// let no call reach it. So whichever is left in doubt announces itself, reads etcd, and keeps its copy or
// drops it.
class Mover {
 public:
  Mover(Common& common, Scout& scout);  // It settles what the last node has left in doubt.

  // For each call on a sandbox. It waits for a move, and while the result lives none begins. Null if the
  // sandbox is another node's.
  async::Task<std::shared_ptr<void>> enter(const std::string& id);

  async::Task<boost::json::object> move(const std::string& id,
                                        const std::optional<std::string>& node);  // Its info.
  async::Task<boost::json::object> move_all(async::Cancellation& cancellation);

  // The other node's part.
  async::Task<boost::json::object> take(const boost::json::object& manifest,
                                        async::Cancellation& cancellation);
  void give_up(const std::string& id);

  bool is_moving(const std::string& id) const { return moves_.contains(id); }

 private:
  struct Move {
    bool resumes = false;  // It was paused only for this.
    bool is_given_up = false;
    bool is_in_doubt = false;
    async::Event is_over;
  };

  async::Task<> require_idle(const std::string& id);
  async::Task<std::shared_ptr<Move>> begin(const std::string& id, bool resumes);
  async::Task<std::string> hand_over(const std::string& id, const std::optional<std::string>& node,
                                     Move& move);
  async::Task<bool> offer(const std::string& id, const boost::json::object& manifest, const std::string& node,
                          Move& move);
  async::Task<> await_decision(std::string id, std::shared_ptr<Move> move, int64_t givers_start);
  async::Task<> settle(std::string id, std::shared_ptr<Move> move);
  async::Task<> move_each(std::vector<std::string>& ids, boost::json::object& report,
                          async::Cancellation& cancellation, size_t& workers, async::Event& is_over);

  Common& common_;
  Scout& scout_;
  Fd marks_;
  std::map<std::string, std::shared_ptr<Move>> moves_;
  std::map<std::string, size_t> calls_;
  async::Pool disk_{1};
};

}  // namespace dsec::member
