#include "wire/tree_frames.h"

#include "base/text.h"
#include "tree/path.h"

namespace dsec::wire {
namespace {

class TreeSender : public tree::Sink {
 public:
  explicit TreeSender(std::function<void(std::string_view)> output) : output_(std::move(output)) {}

  void begin(const tree::Entry& entry) override { add(Type::entry, encode_entry(entry)); }

  void write(std::string_view data) override {
    for (size_t at = 0; at < data.size(); at += kMaxPayloadBytes) {
      add(Type::data, data.substr(at, kMaxPayloadBytes));
    }
  }

  void finish() override {
    add(Type::done, {});
    flush();
  }

 private:
  void add(Type type, std::string_view payload) {
    const HeaderBytes header = encode_header(type, payload.size());
    batch_.append(header.data(), header.size()).append(payload);
    if (batch_.size() >= kMaxPayloadBytes) flush();
  }

  void flush() {
    output_(batch_);
    batch_.clear();
  }

  std::function<void(std::string_view)> output_;
  std::string batch_;
};

tree::Entry normal_entry(tree::Entry entry) {
  entry.path = tree::normal_path(entry.path);
  if (entry.path.empty() && entry.kind != tree::Kind::directory)
    throw Error(Code::invalid_archive, "member '.' is the root, but no directory");
  if (entry.kind != tree::Kind::file) entry.size = 0;
  if (entry.kind == tree::Kind::hardlink) entry.target = tree::normal_path(entry.target);
  const bool is_link = entry.kind == tree::Kind::hardlink || entry.kind == tree::Kind::symlink;
  if (is_link && (entry.target.empty() || entry.target.size() > tree::kLongestPath ||
                  entry.target.find('\0') != std::string::npos)) {
    throw Error(
        Code::invalid_archive,
        "member " + quote(entry.path) + " is a link whose text is empty, has a NUL or is over 4,095 bytes");
  }
  return entry;
}

}  // namespace

std::unique_ptr<tree::Sink> make_tree_sender(std::function<void(std::string_view)> output) {
  return std::make_unique<TreeSender>(std::move(output));
}

void receive_tree(const std::function<Frame()>& next_frame, tree::Sink& sink,
                  tree::Entry (*decode)(std::string_view)) {
  uint64_t owed = 0;
  for (;;) {
    const Frame frame = next_frame();
    if (frame.type == Type::data && frame.payload.size() <= owed) {
      owed -= frame.payload.size();
      if (!frame.payload.empty()) sink.write(frame.payload);  // There may be no file to write to.
    } else if (frame.type == Type::entry && owed == 0) {
      const tree::Entry entry = normal_entry(decode(frame.payload));
      owed = entry.size;
      sink.begin(entry);
    } else if (frame.type == Type::done && owed == 0) {
      return sink.finish();
    } else {
      throw Error(Code::internal, "a tree's frames are out of order");
    }
  }
}

}  // namespace dsec::wire
