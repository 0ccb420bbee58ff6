#include "wire/tree_frames.h"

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
      sink.write(frame.payload);
    } else if (frame.type == Type::entry && owed == 0) {
      tree::Entry entry = decode(frame.payload);
      entry.path = tree::normal_path(entry.path);
      if (entry.kind == tree::Kind::hardlink) entry.target = tree::normal_path(entry.target);
      if (entry.kind != tree::Kind::file) entry.size = 0;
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
