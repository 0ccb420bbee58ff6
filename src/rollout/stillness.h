#pragma once

#include <map>
#include <set>

#include "rollout/workshop.h"

namespace dsec::rollout {

// Which of a job's sandboxes stand still: all while it is paused, and those that wait for a model that is not
// there. A container's clocks run on meanwhile, so it is thawed only when its reply lies in its socket: a
// client that blocks then finds that before it finds that its time is up.
class Stillness : public std::enable_shared_from_this<Stillness> {
 public:
  // While one lives, that sandbox waits for the model.
  class Wait {
   public:
    Wait(std::shared_ptr<Stillness> all, std::string sandbox);
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

   private:
    std::shared_ptr<Stillness> all_;
    std::string sandbox_;
  };

  Stillness(Workshop& shop, const JobName& job, bool is_paused);

  // Finishes or undoes what an earlier node had begun.
  void take_over();

  // These two return when the sandboxes are as they should be.
  async::Task<> set_paused(bool is_paused);
  async::Task<> admit(std::shared_ptr<node::Sandbox> sandbox);  // One that has just started.

  void set_has_model(bool has_model);

 private:
  enum class Want { running, frozen, paused };

  Want wanted_of(const node::Record& record) const;
  async::Task<> settle(node::Sandbox& sandbox);
  void settle_later(const std::string& sandbox, async::Duration delay);
  static async::Task<> settle_after(std::shared_ptr<Stillness> self, std::string id, async::Duration delay);

  Workshop& shop_;
  node::Filter job_;
  bool is_paused_;
  bool has_model_ = false;
  std::map<std::string, size_t> waits_;
  std::set<std::string> held_;
};

}  // namespace dsec::rollout
