#include "node/together.h"

namespace dsec::node {
namespace {

struct Changes {
  size_t unfinished = 0;
  async::Event over;
  std::optional<Error> error;
};

async::Task<> change_one(Sandbox& sandbox, const SandboxChange& change, Changes& all) {
  try {
    co_await change(sandbox);
  } catch (const std::exception&) {
    if (!sandbox.record().end && !all.error) all.error = current_error();
  }
  if (--all.unfinished == 0) all.over.set();
}

}  // namespace

async::Task<> change_together(async::Loop& loop, const std::vector<std::shared_ptr<Sandbox>>& sandboxes,
                              const SandboxChange& change) {
  Changes all{.unfinished = sandboxes.size()};
  for (const auto& sandbox : sandboxes) loop.spawn(change_one(*sandbox, change, all));
  if (!sandboxes.empty()) co_await all.over.wait();
  if (all.error) throw Error(*all.error);
}

}  // namespace dsec::node
