#include "node/capacity/portions.h"

#include "iam/names.h"

namespace dsec::node {

async::Task<Portions::Portion> Portions::take(const std::string& project) {
  Portion portion;
  if (project.empty()) co_return portion;
  std::erase_if(turns_, [](const auto& item) { return item.second.expired(); });
  std::weak_ptr<async::Turnstile>& known = turns_[iam::top_of(project)];
  portion.turns = known.lock();
  if (!portion.turns) known = portion.turns = std::make_shared<async::Turnstile>(each_);
  portion.place = co_await portion.turns->enter();
  co_return portion;
}

}  // namespace dsec::node
