#include "node/file_calls.h"

#include <algorithm>
#include <array>

#include "node/requests.h"
#include "tar/tar.h"
#include "tree/path.h"
#include "tree/relay.h"
#include "wire/tree_frames.h"

namespace dsec::node {
namespace {

using async::Task;
using wire::Type;

constexpr std::array kData{Type::data, Type::done};
constexpr std::array kChanged{Type::done};
constexpr std::array kEntries{Type::entry, Type::done};
constexpr std::array kTree{Type::entry, Type::data, Type::done};

struct AgentHungUp : std::exception {};

// A sandbox can make a sparse file of any size in no time.
class BoundedOutput : public async::Output {
 public:
  BoundedOutput(Call& call, const FileSpec& spec, async::Output& output)
      : call_(call), spec_(spec), output_(output) {}

  Task<> write(std::string_view bytes) override {
    size_ += bytes.size();
    if (spec_.max_size && size_ > *spec_.max_size) {
      const Error error = wire::too_large(spec_.path, *spec_.max_size);
      co_await call_.fail(error);
    }
    co_await output_.write(bytes);
  }

 private:
  Call& call_;
  const FileSpec& spec_;
  async::Output& output_;
  uint64_t size_ = 0;
};

// Even an empty file takes an inode, and a limited disk has one for each block.
class WeighingSink : public tree::Sink {
 public:
  WeighingSink(Call& call, tree::Sink& sink) : call_(call), sink_(sink) {}

  void begin(const tree::Entry& entry) override {
    constexpr uint64_t kBlock = 4096;
    call_.tree_weight += std::max<uint64_t>((entry.size + kBlock - 1) / kBlock, 1) * kBlock;
    sink_.begin(entry);
  }
  void write(std::string_view data) override { sink_.write(data); }
  void finish() override { sink_.finish(); }

 private:
  Call& call_;
  tree::Sink& sink_;
};

class Naming : public tree::Relay {
 public:
  Naming(tree::Sink& sink, std::string top) : Relay(sink), top_(std::move(top)) {}

  void begin(const tree::Entry& entry) override {
    tree::Entry named = entry;
    is_directory_ |= entry.path.empty();
    named.path = is_directory_ && !entry.path.empty() ? tree::join(top_, entry.path) : top_;
    if (entry.kind == tree::Kind::hardlink) named.target = tree::join(top_, entry.target);
    Relay::begin(named);
  }

 private:
  std::string top_;
  bool is_directory_ = false;
};

using FileChange = wire::FileRequest::Change;

Task<wire::FileRequest> spell_out_request(Call& call, const FileSpec& spec) {
  validate(spec);
  const Setting setting = co_await call.setting();
  wire::FileRequest request = make_file_request(setting, spec);
  request.has_disk_limit = call.sandbox().record().spec.has_own_disk();
  co_return request;
}

Task<> send_request(Call& call, Type type, const wire::FileRequest& request) {
  Attempt attempt{.type = type,
                  .user = request.hands_over ? "root" : request.user,
                  .path = request.path,
                  .max_size = request.max_size};
  if (request.hands_over || request.keeps_owners) attempt.level = 4;
  if (!request.destination.empty()) attempt.programs.push_back(request.destination);
  const std::string encoded = wire::encode(request);
  co_await call.begin(attempt, encoded);
}

Task<> begin(Call& call, Type type, const FileSpec& spec) {
  const wire::FileRequest request = co_await spell_out_request(call, spec);
  co_await send_request(call, type, request);
}

Task<bool> send_change(Call& call, const wire::FileRequest& request) {
  co_await send_request(call, Type::change_file, request);
  const FrameView frame = co_await call.receive(kChanged);
  co_return !frame.payload.empty();
}

// Only its beginning is reason to end a pause.
Task<> send_watch_step(Call& call, const wire::WatchRequest& request) {
  const Attempt attempt{.type = Type::watch_dir,
                        .user = request.user,
                        .path = request.path,
                        .ends_pause = request.step == wire::WatchRequest::Step::begin};
  const std::string encoded = wire::encode(request);
  co_await call.begin(attempt, encoded);
}

Task<std::vector<tree::Entry>> receive_entries(Call& call, size_t most) {
  std::vector<tree::Entry> entries;
  for (;;) {
    const FrameView frame = co_await call.receive(kEntries);
    if (frame.type == Type::done) co_return entries;
    if (entries.size() == most) throw Error(Code::internal, "the agent sent too many entries");
    entries.push_back(wire::decode_entry(frame.payload));
  }
}

// libarchive blocks, so these two run on a thread, and reach back to the loop for their bytes.
void frames_to_tar(Call& call, const FileSpec& spec, async::Output& output) {
  async::Loop& loop = call.services().loop;
  const auto writer = tar::make_writer([&](std::string_view bytes) { loop.block_on(output.write(bytes)); });
  Naming naming(*writer, tree::normal_path(spec.top.value_or("")));
  wire::receive_tree(
      [&] {
        const FrameView frame = loop.block_on(call.receive(kTree));
        return wire::Frame{frame.type, std::string(frame.payload)};
      },
      spec.top ? naming : *writer);
}

void tar_to_frames(Call& call, async::Input& input) {
  async::Loop& loop = call.services().loop;
  const auto sender = wire::make_tree_sender([&](std::string_view frames) {
    if (!loop.block_on(call.agent().send_encoded(frames))) throw AgentHungUp();
  });
  WeighingSink sink(call, *sender);
  try {
    tar::read([&](std::span<char> buffer) { return loop.block_on(input.read(buffer)); }, sink);
    sink.finish();
  } catch (const AgentHungUp&) {  // NOLINT(bugprone-empty-catch): its last frame says why.
  }
}

}  // namespace

Task<> read_file(Call& call, const FileSpec& spec, async::Output& output) {
  co_await begin(call, Type::read_file, spec);
  BoundedOutput bounded(call, spec, output);
  for (;;) {
    const FrameView frame = co_await call.receive(kData);
    if (frame.type == Type::done) co_return;
    co_await bounded.write(frame.payload);
  }
}

Task<> write_file(Call& call, const FileSpec& spec, async::Input& input, bool for_user) {
  wire::FileRequest request = co_await spell_out_request(call, spec);
  request.hands_over = for_user;
  co_await send_request(call, Type::write_file, request);
  co_await call.exchange(input, call.agent().send_all(input), call.await_done());
}

Task<bool> make_directory(Call& call, const FileSpec& spec, bool for_user) {
  wire::FileRequest request = co_await spell_out_request(call, spec);
  request.change = FileChange::make_directory;
  request.destination = request.path;
  request.hands_over = for_user;
  co_return co_await send_change(call, request);
}

Task<bool> remove_path(Call& call, const FileSpec& spec, bool is_recursive) {
  wire::FileRequest request = co_await spell_out_request(call, spec);
  request.is_recursive = is_recursive;
  co_return co_await send_change(call, request);
}

Task<> move_path(Call& call, const FileSpec& spec, const std::string& destination) {
  wire::FileRequest request = co_await spell_out_request(call, spec);
  const FileSpec other{.path = destination};
  const wire::FileRequest for_other = co_await spell_out_request(call, other);
  request.change = FileChange::move;
  request.destination = for_other.path;
  co_await send_change(call, request);
}

Task<> download_tree(Call& call, const FileSpec& spec, async::Output& output) {
  const auto portion = co_await call.services().tree_portions.take(call.sandbox().record().owner.project);
  co_await begin(call, Type::read_tree, spec);
  BoundedOutput bounded(call, spec, output);
  co_await call.services().tree_transfers.run([&] { frames_to_tar(call, spec, bounded); });
}

Task<> upload_tree(Call& call, const FileSpec& spec, async::Input& input) {
  const auto portion = co_await call.services().tree_portions.take(call.sandbox().record().owner.project);
  co_await begin(call, Type::write_tree, spec);
  Task<> sending = call.services().tree_transfers.run([&] { tar_to_frames(call, input); });
  co_await call.exchange(input, std::move(sending), call.await_done());
}

Task<tree::Entry> stat_path(Call& call, const FileSpec& spec) {
  co_await begin(call, Type::stat, spec);
  const auto entries = co_await receive_entries(call, 1);
  co_return entries.at(0);
}

Task<std::vector<tree::Entry>> list_dir(Call& call, const FileSpec& spec) {
  co_await begin(call, Type::list_dir, spec);
  co_return co_await receive_entries(call, wire::kMaxListedEntries);
}

Task<> begin_watch(Call& call, uint64_t number, const FileSpec& spec, bool is_recursive) {
  const wire::FileRequest file = co_await spell_out_request(call, spec);
  const wire::WatchRequest request{
      .path = file.path, .user = file.user, .number = number, .is_recursive = is_recursive};
  co_await send_watch_step(call, request);
  co_await call.await_done();
}

Task<Happenings> take_events(Call& call, uint64_t number, double patience) {
  if (!(patience >= 0 && patience <= 60))
    throw Error(Code::invalid_argument, "timeout must be from 0 to 60 seconds");
  const wire::WatchRequest request{.number = number,
                                   .step = wire::WatchRequest::Step::take,
                                   .patience_ms = static_cast<uint32_t>(patience * 1000)};
  co_await send_watch_step(call, request);
  Happenings happenings;
  for (size_t bytes = 0;;) {
    const FrameView frame = co_await call.receive(kData);
    if (frame.type == Type::done) {
      happenings.path = frame.payload;
      co_return happenings;
    }
    const wire::DirEvent& event = happenings.events.emplace_back(wire::decode<wire::DirEvent>(frame.payload));
    bytes += frame.payload.size();
    if (happenings.events.size() > wire::kMaxDirEvents || bytes > wire::kMaxRequestBytes ||
        event.kind > wire::DirEvent::Kind::attributes)
      throw Error(Code::internal, "the agent sent too many events, or an unknown one");
  }
}

Task<> end_watch(Call& call, uint64_t number) {
  const wire::WatchRequest request{.number = number, .step = wire::WatchRequest::Step::end};
  co_await send_watch_step(call, request);
  co_await call.await_done();
}

}  // namespace dsec::node
