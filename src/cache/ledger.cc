#include "cache/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace dsec::cache {
namespace {

using namespace std::chrono_literals;

// Processes of different versions share the file, so another layout needs another name.
constexpr const char* kName = "/cache-ledger-1";

// The kernel repeats a failed read, and so do programs. One entry stands for them all.
constexpr auto kSameFailure = 3s;

struct Incident {
  std::atomic<PackKey> pack;  // 0 while it is being written.
  std::atomic<Clock::time_point> from;
  std::atomic<Clock::time_point> to;

  bool concerns(std::span<const PackKey> packs, Span span) const {
    return to.load() >= span.from && from.load() <= span.to && std::ranges::binary_search(packs, pack.load());
  }
};
static_assert(std::atomic<Clock::time_point>::is_always_lock_free);

struct Failure : Incident {
  Code code;
  std::array<char, 228> message;
};

void move_up(std::atomic<Clock::time_point>& mark, Clock::time_point time) {
  for (auto seen = mark.load(); seen < time && !mark.compare_exchange_weak(seen, time);) continue;
}

template <typename Entry, size_t kSize>
struct Ring {
  std::atomic<uint64_t> count;
  std::atomic<Clock::time_point> latest;
  std::atomic<Clock::time_point> forgotten_until;
  std::array<Entry, kSize> entries;

  // Lengthens the pack's last entry if that ended within `gap` before the span, and else adds one.
  void add(PackKey pack, Span span, Clock::duration gap, const auto& describe) {
    move_up(latest, span.to);
    const uint64_t end = count;
    for (uint64_t back = 1; back <= std::min<uint64_t>(end, kSize / 2); ++back) {
      Entry& entry = entries[(end - back) % kSize];
      if (entry.pack != pack) continue;
      if (entry.to.load() + gap >= span.from) return move_up(entry.to, span.to);
      break;
    }
    Entry& entry = entries[count++ % kSize];
    move_up(forgotten_until, entry.to);
    entry.pack = 0;
    entry.from = span.from;
    entry.to = span.to;
    describe(entry);
    entry.pack = pack;
  }
};

}  // namespace

struct Ledger::Contents {
  std::array<char, 64> boot_id;
  Counters counters;
  Ring<Failure, 1024> failures;
  Ring<Incident, 4096> stalls;
};

PackKey key_of(const std::string& pack_id) {
  return parse_number<PackKey>(pack_id.substr(0, 16), 16).value();
}

bool Ledger::exists(const std::string& data_dir) { return exists_at(AT_FDCWD, data_dir + kName); }

void Ledger::prepare(const std::string& data_dir) {
  const Fd file = open_at(AT_FDCWD, data_dir + kName, O_RDWR | O_CREAT, 0600);
  const std::string boot_id = read_file_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id");
  std::string bytes(sizeof(Contents), '\0');
  if (read_full(file.get(), bytes) == bytes.size() && bytes.starts_with(boot_id)) return;
  // Written out and not sparse, so that it has its blocks. The boot's id comes last, and marks it as whole.
  std::ranges::fill(bytes, '\0');
  check(::lseek(file.get(), 0, SEEK_SET), "make the cache's ledger");
  write_all(file.get(), bytes);
  check(::pwrite(file.get(), boot_id.data(), boot_id.size(), 0), "make the cache's ledger");
}

Ledger::Ledger(const std::string& data_dir) : file_(open_at(AT_FDCWD, data_dir + kName, O_RDWR)) {
  void* const mapped = ::mmap(nullptr, sizeof(Contents), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (mapped == MAP_FAILED) throw system_error("map the cache's ledger");
  contents_ = static_cast<Contents*>(mapped);
}

Ledger::~Ledger() { ::munmap(contents_, sizeof(Contents)); }

Counters& Ledger::counters() const { return contents_->counters; }

// A lock on one byte, and of the process's kind: when a process dies, the kernel drops those before it
// closes /dev/fuse. So no read fails for a death that can't be seen yet.
void Ledger::announce(uint64_t generation) {
  struct flock lock{.l_type = F_WRLCK, .l_start = static_cast<off_t>(generation), .l_len = 1};
  check(::fcntl(file_.get(), F_SETLK, &lock), "lock the cache's ledger");
}

bool Ledger::is_alive(uint64_t generation) const {
  struct flock lock{.l_type = F_WRLCK, .l_start = static_cast<off_t>(generation), .l_len = 1};
  check(::fcntl(file_.get(), F_GETLK, &lock), "look at the cache's ledger");
  return lock.l_type != F_UNLCK;
}

void Ledger::note_failure(PackKey pack, const Error& error) {
  ++counters().failures;
  const auto now = Clock::now();
  contents_->failures.add(pack, {now, now}, kSameFailure, [&](Failure& failure) {
    failure.code = error.code();
    failure.message = {};
    std::string_view(error.what()).copy(failure.message.data(), failure.message.size() - 1);
  });
}

void Ledger::note_stall(PackKey pack, Span span) {
  contents_->stalls.add(pack, span, {}, [](Incident&) {});
}

std::optional<Error> Ledger::failure_in(std::span<const PackKey> packs, Span span) const {
  const auto& failures = contents_->failures;
  if (failures.latest.load() < span.from) return std::nullopt;
  for (const Failure& failure : failures.entries) {
    if (failure.concerns(packs, span)) return Error(failure.code, failure.message.data());
  }
  if (failures.forgotten_until.load() < span.from) return std::nullopt;
  return Error(Code::store_unavailable, "more reads have failed on this node than it can keep track of");
}

Clock::duration Ledger::stalled_in(std::span<const PackKey> packs, Span span) const {
  if (contents_->stalls.latest.load() < span.from) return {};
  std::vector<Span> stalls;
  for (const Incident& stall : contents_->stalls.entries) {
    if (stall.concerns(packs, span)) stalls.push_back({stall.from, std::min(stall.to.load(), span.to)});
  }
  std::ranges::sort(stalls, {}, &Span::from);
  Clock::duration total{};
  for (Clock::time_point counted_to = span.from; const Span& stall : stalls) {
    if (stall.to <= counted_to) continue;
    total += stall.to - std::max(stall.from, counted_to);
    counted_to = stall.to;
  }
  return total;
}

}  // namespace dsec::cache
