#include "backend/container/cache_process.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/files.h"
#include "base/fs_context.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/spawn_helper.h"
#include "base/text.h"
#include "cache/pack_files.h"

namespace dsec::backend {
namespace {

using namespace std::chrono_literals;

constexpr size_t kIdsInPacket = 64;

Fd open_fuse_device() {
  Fd device(::open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (device) return device;
  const Error error = system_error("images in a shared store need FUSE: /dev/fuse");
  throw error.code() == Code::internal ? Error(Code::missing_feature, error.what()) : error;
}

}  // namespace

void CacheProcess::Generation::note_start(const std::vector<std::string>& pack_ids) const {
  for (size_t i = 0; i < pack_ids.size();) {
    std::string packet;
    for (const size_t end = std::min(i + kIdsInPacket, pack_ids.size()); i < end; ++i) packet += pack_ids[i];
    ::send(control.get(), packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

CacheProcess::CacheProcess(cache::Launch launch, uint64_t limit_bytes, std::function<void(pid_t)> place)
    : launch_(std::move(launch)), place_(std::move(place)) {
  // Sandboxes may have outlived the setting of a store.
  if (launch_.store.url.empty() && !cache::Ledger::exists(launch_.data_dir)) return;
  cache::Ledger::prepare(launch_.data_dir);
  ledger_.emplace(launch_.data_dir);
  if (!launch_.store.url.empty()) ledger_->counters().limit_bytes = limit_bytes;
}

CacheProcess::~CacheProcess() {
  generation_.reset();
  if (pid_ == 0 || !is_end_expected_) return;
  if (const Fd pidfd = try_open_pidfd(pid_)) wait_readable(pidfd.get(), 5s);  // It may publish its traces.
  end();
}

uint64_t CacheProcess::bytes_of(const store::Pack& pack) const {
  return cache::bytes_in_cache(launch_.data_dir, pack);
}

const cache::Ledger& CacheProcess::ledger() const {
  if (!ledger_) throw Error(Code::unreadable_data, "the cache's ledger is gone");
  return *ledger_;
}

void CacheProcess::end() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

std::shared_ptr<const CacheProcess::Generation> CacheProcess::current() {
  const std::lock_guard lock(mutex_);
  if (generation_ && ledger_->is_alive(generation_->number)) return generation_;
  generation_.reset();
  end();
  return generation_ = start();
}

std::shared_ptr<const CacheProcess::Generation> CacheProcess::start() {
  if (launch_.store.url.empty()) throw Error(Code::store_unavailable, "this node has no store");
  const OnFailure undo([this] { end(); });
  FsContext context("fuse");  // First, since it loads the kernel's module, which makes the device.
  // Only the process keeps the device open, so that reads fail when it dies, rather than hang.
  const Fd device = open_fuse_device();
  Fd mount =
      context.set("source", "dsec-cache")
          .set("fd", std::to_string(device.get()))
          .set("rootmode", "40000")
          .set("user_id", std::to_string(::getuid()))
          .set("group_id", std::to_string(::getgid()))
          .flag("ro")
          .flag("allow_other")  // For QEMU, which is given open files. Nobody else can reach the mount.

          .mount(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID);
  launch_.generation = 1 + parse_number<uint64_t>(random_hex(7), 16).value();
  std::vector<std::string> argv = launch_.to_arguments();
  argv.insert(argv.begin(), sibling_program("dsec-cache"));
  auto [ours, theirs] = make_packet_pair();
  static_assert(cache::kFuseFd == kFirstHelperFd && cache::kControlFd == kFirstHelperFd + 1);
  // The store's credentials and proxies are in the environment.
  pid_ = spawn_helper(argv, own_environment(), {device.get(), theirs.get()});
  theirs.reset();
  if (!wait_readable(ours.get(), 120s)) throw Error(Code::overloaded, "dsec-cache took too long to start");
  if (const std::string answer = receive_packet(ours.get()).bytes; answer != cache::kReady) {
    throw Error(Code::internal, answer.empty() ? "it died" : answer).within("dsec-cache does not start");
  }
  place_(pid_);
  return std::make_shared<Generation>(Generation{launch_.generation, std::move(mount), std::move(ours)});
}

Device CacheProcess::open(const Generation& generation, const store::Pack& pack, std::shared_ptr<void>& pin,
                          int flags) {
  cache::Counters& counters = ledger_->counters();
  if (Fd sealed = cache::PackFiles(launch_.data_dir, counters).open_sealed(pack)) {
    Device device{duplicate(sealed.get())};
    // What can't be evicted must leave room for what is loaded on demand.
    const bool fits = (pinned_bytes_ += pack.bytes) <= counters.limit_bytes / 2;
    pin = std::shared_ptr<Fd>(new Fd(std::move(sealed)), [this, bytes = pack.bytes](const Fd* file) {
      pinned_bytes_ -= bytes;
      delete file;
    });
    if (fits) return device;
    pin.reset();
  }
  return {open_at(generation.mount.get(), cache::file_name_of(pack), O_RDONLY | flags), true};
}

}  // namespace dsec::backend
