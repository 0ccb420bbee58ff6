#pragma once

#include "cluster/key_homes.h"
#include "gateway/visit.h"

namespace dsec::gateway {

// One call's dealings with the home of its key or job.
class Binder {
 public:
  Binder(Hub& hub, std::string digest) : hub_(hub), request_{std::move(digest)} {}

  // Binds it to `proposed`, unless it is bound already or that is empty. Throws Code::unavailable.
  async::Task<> bind(const std::string& proposed, bool replaces_lost = false);

  // The node has done nothing, so the next bind() may choose another, if no other call has been given this
  // one.
  void give_back(const std::string& refusal);

  const cluster::Binding& binding() const { return binding_; }
  void sign(cluster::Errand& errand) const;

 private:
  Hub& hub_;
  cluster::BindRequest request_;
  cluster::Binding binding_;
};

}  // namespace dsec::gateway
