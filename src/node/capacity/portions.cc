#include "node/capacity/portions.h"

#include "async/io.h"
#include "iam/names.h"

namespace dsec::node {

async::Task<Portions::Portion> Portions::take(const std::string& project) {
  async::Cancellation never;
  co_return co_await take(project, never, 1);
}

async::Task<Portions::Portion> Portions::take(const std::string& project, async::Cancellation& hangup,
                                              size_t places) {
  Portion portion;
  if (project.empty()) co_return portion;
  std::erase_if(turns_, [](const auto& item) { return item.second.expired(); });
  std::weak_ptr<async::Turnstile>& known = turns_[iam::top_of(project)];
  portion.turns = known.lock();
  if (!portion.turns) known = portion.turns = std::make_shared<async::Turnstile>(each_);
  portion.place = co_await portion.turns->enter(hangup, places);
  if (!portion.place) throw async::client_hung_up();
  co_return portion;
}

void InputRoom::Share::shrink(size_t bytes) {
  async::Turnstile::shrink(portion.place, bytes);
  async::Turnstile::shrink(place, bytes);
}

async::Task<InputRoom::Share> InputRoom::take(const std::string& project, async::Cancellation& hangup,
                                              size_t bytes) {
  Share share;
  share.portion = co_await portions_.take(project, hangup, bytes);
  share.place = co_await bytes_.enter(hangup, bytes);
  if (!share.place) throw async::client_hung_up();
  co_return share;
}

}  // namespace dsec::node
