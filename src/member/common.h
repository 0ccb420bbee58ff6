#pragma once

#include "api/route.h"
#include "cluster/presence.h"
#include "cluster/questions.h"

// A node's part in a cluster. All of it lives on the loop's thread.
namespace dsec::member {

// What the parts of this folder work with.
struct Common {
  const cluster::Settings& settings;
  const cluster::Member& self;
  const std::string& data_dir;
  api::Parts parts;
  cluster::Roster& roster;
  cluster::Presence& presence;
  cluster::Links& links;
  async::Event is_stopping;

  async::Loop& loop() const { return parts.services.loop; }
  bool is_draining() const;

  std::shared_ptr<cluster::Link> link_to(std::string_view node) const;  // Throws Code::not_found.

  // One of the link's own calls, to each other node that is not lost.
  async::Task<std::vector<cluster::Outcome>> tell_others(
      const char* name, const boost::json::object& message,
      async::Duration patience = cluster::kUsualPatience) const;
};

// Throws the first failure.
std::vector<boost::json::object> answers_of(const std::vector<cluster::Outcome>& outcomes);

}  // namespace dsec::member
