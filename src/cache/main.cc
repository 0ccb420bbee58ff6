#include <malloc.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "base/sockets.h"
#include "base/spawn_helper.h"
#include "cache/file_system.h"
#include "cache/launch.h"
#include "cache/prefetcher.h"

namespace dsec::cache {
namespace {

using namespace std::chrono_literals;

void listen_to_node(Prefetcher& prefetcher) {
  for (std::string ids; !(ids = receive_packet(kControlFd).bytes).empty();) {
    for (size_t at = 0; at < ids.size(); at += kPackIdBytes)
      prefetcher.note_start(ids.substr(at, kPackIdBytes));
  }
}

// An exception that ends it is only logged.
void in_background(std::function<void()> work) {
  std::thread([work = std::move(work)] {
    try {
      work();
    } catch (const std::exception& error) {
      warn(error.what());
    }
  }).detach();
}

void repeat(Clock::duration interval, const std::function<void()>& step) {
  std::thread([=] {
    for (;; step()) std::this_thread::sleep_for(interval);
  }).detach();
}

// Ends the process itself, since threads that wait for the store still use all that is here.
[[noreturn]] void run(const Launch& launch) {
  // The node's mounts hold this process's files open. If it held them in turn, neither would ever end.
  settle_as_helper(launch.layer_mounts);
  Sources sources(launch.data_dir, launch.store);
  sources.ledger.announce(launch.generation);
  sources.files.take_stock();
  send_packet(kControlFd, kReady);

  Workers workers;
  Loader loader(sources, workers);
  Prefetcher prefetcher(sources, workers, loader);
  try {
    in_background([&] { listen_to_node(prefetcher); });
    repeat(Loader::kSweepInterval, [&] { loader.sweep(); });
    repeat(1s, [&] { prefetcher.publish_recordings(); });
    serve_packs(loader);
  } catch (const std::exception& error) {
    warn(error.what());
    ::_exit(EXIT_FAILURE);
  }
  for (const auto end = Clock::now() + 1s; prefetcher.publish_recordings() && Clock::now() < end;) {
    std::this_thread::sleep_for(5ms);
  }
  ::_exit(EXIT_SUCCESS);
}

}  // namespace
}  // namespace dsec::cache

int main(int argc, char** argv) {
  ::signal(SIGPIPE, SIG_IGN);
  // Or glibc maps and unmaps the buffer of every fetch, and keeps spare ones for each thread.
  ::mallopt(M_MMAP_THRESHOLD, 16 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 32 << 20);
  ::mallopt(M_ARENA_MAX, 2);
  try {
    dsec::cache::run(dsec::cache::Launch::from_arguments({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    if (::send(dsec::cache::kControlFd, error.what(), std::strlen(error.what()), MSG_NOSIGNAL) < 0) {
      dsec::cache::warn(error.what());
    }
    ::_exit(EXIT_FAILURE);
  }
}
