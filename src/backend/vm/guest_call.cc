#include "backend/vm/guest_call.h"

#include <sys/socket.h>

#include <chrono>
#include <set>
#include <vector>

#include "base/process.h"
#include "tree/changes.h"
#include "tree/holes.h"
#include "tree/path.h"
#include "trunk/messages.h"
#include "wire/messages.h"

namespace dsec::backend {
namespace {

using tree::Entry;
using tree::Kind;
using tree::Role;

constexpr timeval kGuestsPatience{.tv_sec = 600};  // The keeper ends a guest that hangs well before that.
constexpr std::chrono::hours kLongestReading(1);
constexpr size_t kMostChanges = 4'000'000;
constexpr size_t kKnownInFrame = 512;
constexpr size_t kMostNamesBytes = 256 * kMiB;

Error forged(const std::string& what) {
  return Error(Code::limit_exceeded, "no layer can hold the sandbox's disk: its guest has sent " + what)
      .blamed_on(Fault::sandbox);
}

class ChangesReader {
 public:
  ChangesReader(const GuestCall& call, tree::Sink& sink, uint64_t most_bytes, const Knowledge& known_in)
      : call_(call), sink_(sink), known_in_(known_in), bytes_left_(most_bytes) {}

  void run() {
    const auto deadline = std::chrono::steady_clock::now() + kLongestReading;
    for (wire::Frame frame; (frame = next_frame()).type != wire::Type::done || owed_ > 0;) {
      if (std::chrono::steady_clock::now() > deadline) throw forged("changes for over an hour");
      if (frame.type == wire::Type::data && frame.payload.size() <= owed_) {
        owed_ -= frame.payload.size();
        if (is_wanted_) sink_.write(frame.payload);
      } else if (frame.type == wire::Type::hole) {
        skip(wire::decode<trunk::Answer>(frame.payload).number);
      } else if (frame.type == wire::Type::entry && owed_ == 0) {
        take(checked_entry(frame.payload));
      } else if (frame.type == wire::Type::offsets && owed_ == 0) {
        reply_to(wire::decode<trunk::Question>(frame.payload));
      } else {
        throw forged("frames out of order");
      }
    }
  }

 private:
  struct Level {
    std::string path;
    bool may_be_listed = false;
    std::set<std::string, std::less<>> names;
  };

  // Short of a failed read of its images, which the node looks into, only the sandbox can have spoilt its
  // guest.
  wire::Frame next_frame() const try { return call_.receive(); } catch (const Error& error) {
    if (error.fault() != Fault::platform || error.code() == Code::unavailable ||
        error.code() == Code::sandbox_lost)
      throw;
    throw Error(Code::sandbox_interfered, error.what(), error.os_error())
        .within("its guest can't read its disk");
  }

  static Entry checked_entry(std::string_view payload) try {
    Entry entry = wire::decode_layers_entry(payload);
    if (entry.path != tree::normal_path(entry.path)) throw forged("a path that is not normal");
    const bool is_directory = entry.kind == Kind::directory;
    if (entry.role == Role::by_name) entry.role = Role::plain;
    if (entry.role == Role::whiteout) return {.path = entry.path, .role = Role::whiteout};
    if (entry.kind == Kind::socket || (entry.role == Role::opaque && !is_directory) ||
        (entry.path.empty() && !is_directory))
      throw forged("an entry of the wrong kind");
    if (entry.kind != Kind::file) entry.size = 0;
    return entry;
  } catch (const Error& error) {
    throw error.fault() == Fault::sandbox ? error : forged(error.what());
  }

  void skip(uint64_t bytes) {
    if (bytes > owed_) throw forged("a hole past the end of its file");
    owed_ -= bytes;
    if (is_wanted_) tree::write_zeros(sink_, bytes);
  }

  void reply_to(const trunk::Question& question) {
    trunk::Answer reply{answer(question)};
    std::vector<trunk::Known> known;
    if (known_in_ && question.entry.empty() && reply.number > 0) known = known_in_(question.directory);
    std::span left(known);
    do {
      const auto part = left.first(std::min(left.size(), kKnownInFrame));
      left = left.subspan(part.size());
      reply.known.assign(part.begin(), part.end());
      reply.has_more = !left.empty();
      call_.send(wire::Type::data, wire::encode(reply));
    } while (reply.has_more);
  }

  uint64_t answer(const trunk::Question& question) {
    if (!question.entry.empty()) {
      const Entry entry = checked_entry(question.entry);
      const bool is_wanted = sink_.wants(entry);
      agreed_ = is_wanted ? std::optional(entry) : std::nullopt;
      return is_wanted;
    }
    // One that vanished before it could be sent is still asked about.
    if (levels_.empty() || levels_.back().path != question.directory) return 0;
    const size_t most = sink_.most_names_in(question.directory);
    levels_.back().may_be_listed = most > 0;
    if (most > 0) most_entries_ = std::min(most, kMostChanges);
    return most;
  }

  // Each name comes once, in a directory that has come, so none can lie behind a link.
  void place(const Entry& entry) {
    names_bytes_ += entry.may_be_linked_to ? entry.path.size() : tree::last_part_of(entry.path).size();
    if (count_++ > most_entries_ || names_bytes_ > kMostNamesBytes) throw forged("too many entries");
    if (count_ > 1 || !entry.path.empty()) {
      while (!levels_.empty() && levels_.back().path != tree::parent_of(entry.path)) levels_.pop_back();
      if (entry.path.empty() || levels_.empty() || !levels_.back().may_be_listed ||
          !levels_.back().names.emplace(tree::last_part_of(entry.path)).second)
        throw forged("entries out of order");
    }
    if (entry.kind == Kind::directory) levels_.push_back({entry.path});
    if (entry.kind == Kind::hardlink && !link_targets_.contains(entry.target))
      throw forged("a link to nothing");
    if (entry.size > bytes_left_) throw forged("more bytes than that can hold");
    bytes_left_ -= entry.size;
  }

  void take(const Entry& entry) {
    place(entry);
    const std::optional<Entry> agreed = std::exchange(agreed_, std::nullopt);
    const bool was_agreed =
        agreed && agreed->path == entry.path &&
        (entry.kind == Kind::hardlink || (agreed->kind == entry.kind && agreed->size == entry.size));
    is_wanted_ =
        entry.kind == Kind::directory || entry.role == Role::whiteout || was_agreed || sink_.wants(entry);
    owed_ = entry.size;
    if (!is_wanted_) return;
    if (entry.may_be_linked_to && entry.kind != Kind::directory && entry.kind != Kind::hardlink)
      link_targets_.insert(entry.path);
    sink_.begin(entry);
  }

  const GuestCall& call_;
  tree::Sink& sink_;
  const Knowledge& known_in_;
  uint64_t bytes_left_;
  size_t count_ = 0;
  size_t most_entries_ = kMostChanges;
  size_t names_bytes_ = 0;
  std::vector<Level> levels_;
  std::set<std::string> link_targets_;
  std::optional<Entry> agreed_;
  uint64_t owed_ = 0;
  bool is_wanted_ = false;
};

}  // namespace

GuestCall::GuestCall(Fd socket, wire::Type type, std::string_view payload) : socket_(std::move(socket)) {
  set_nonblocking(fd(), false);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    ::setsockopt(fd(), SOL_SOCKET, option, &kGuestsPatience, sizeof kGuestsPatience);
  send(type, payload);
}

void GuestCall::send(wire::Type type, std::string_view payload) const {
  send_encoded(wire::frame_bytes(type, payload));
}

// If the keeper has gone, the next receive() says so.
void GuestCall::send_encoded(std::string_view frames) const {
  ::send(fd(), frames.data(), frames.size(), MSG_NOSIGNAL);
}

wire::Frame GuestCall::receive() const {
  std::optional<wire::Frame> frame;
  try {
    frame = wire::receive(fd());
  } catch (const Error& error) {
    if (error.os_error() != ECONNRESET) throw;
  }
  if (!frame) throw Error(Code::sandbox_lost, "the guest hung up");
  if (frame->type == wire::Type::failure) throw wire::decode_failure(frame->payload);
  return std::move(*frame);
}

void receive_changes(const GuestCall& call, tree::Sink& sink, uint64_t most_bytes,
                     const Knowledge& known_in) try {
  ChangesReader(call, sink, most_bytes, known_in).run();
} catch (const Error& error) {
  throw tree::blame_for_changes(error);
}

}  // namespace dsec::backend
