#include "agent/drains.h"

#include <fcntl.h>

#include "base/units.h"

namespace dsec::agent {
namespace {

constexpr size_t kMaxPipes = 2048;

}  // namespace

Drains::Drains() : null_(open_at(AT_FDCWD, "/dev/null", O_RDWR)) {}

bool Drains::discard(int pipe) const {
  return ::splice(pipe, nullptr, null(), nullptr, kMiB, SPLICE_F_NONBLOCK) != 0;
}

void Drains::adopt(Fd pipe) {
  if (!pipe || !discard(pipe.get())) return;
  if (pipes_.size() == kMaxPipes) pipes_.erase(pipes_.begin());
  pipes_.push_back(std::move(pipe));
}

void Drains::watch(PollSet& polls) const {
  for (const Fd& pipe : pipes_) polls.watch(pipe.get(), POLLIN);
}

void Drains::advance(const PollSet& polls) {
  std::erase_if(pipes_,
                [&](const Fd& pipe) { return polls.events(pipe.get()) != 0 && !discard(pipe.get()); });
}

}  // namespace dsec::agent
