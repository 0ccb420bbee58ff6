#include "gateway/bindings.h"

namespace dsec::gateway {
namespace {

constexpr std::chrono::seconds kHomesPatience(10);

}  // namespace

async::Task<> Binder::bind(const std::string& proposed, bool replaces_lost) {
  const std::shared_ptr<cluster::Peer> home =
      hub_.watcher.find(hub_.homes.home_of(cluster::slot_of(request_.digest)));
  if (!home) throw Error(Code::unavailable, "the cluster's main pool has no node");
  request_.proposed = proposed;
  request_.replaces_lost = replaces_lost;
  request_.home_since = home->member.present_since;
  const boost::json::object message = encode(request_);
  request_ = {request_.digest};
  try {
    // A call to one that doesn't answer its polls could only wait.
    if (!home->is_heard) co_await hub_.watcher.refresh();
    if (!home->is_heard) throw Error(Code::unavailable, "the node " + home->member.id + " does not answer");
    const boost::json::object answer = co_await cluster::tell(home->link, "bind", message, kHomesPatience);
    binding_ = cluster::decode_binding(answer);
  } catch (const Error& error) {
    throw error.within("the home of this key or job can't say where it is");
  }
}

void Binder::give_back(const std::string& refusal) {
  request_.refuser = binding_.birth;
  request_.refusal = refusal;
  if (binding_.is_exclusive) request_.hold = binding_.home_run;
}

void Binder::sign(cluster::Errand& errand) const {
  errand.digest = request_.digest;
  errand.birth = binding_.birth;
  errand.home_run = binding_.home_run;
}

}  // namespace dsec::gateway
