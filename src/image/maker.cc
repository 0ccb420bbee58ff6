#include "image/maker.h"

#include "base/error.h"
#include "digest/sha256.h"
#include "tree/relay.h"

namespace dsec::image {
namespace {

constexpr size_t kDiskBlockBytes = 4096;

void take(uint64_t more, uint64_t& taken, uint64_t most) {
  if (more > most - taken) {
    throw Error(Code::quota_exceeded, "the quota has no room: max_stored_bytes is " + std::to_string(most) +
                                          ", and these files alone are larger");
  }
  taken += more;
}

class WithinQuota : public tree::Relay {
 public:
  WithinQuota(tree::Sink& next, uint64_t most) : Relay(next), most_(most) {}

  void begin(const tree::Entry& entry) override {
    if (entry.kind == tree::Kind::file) take(entry.size, bytes_, most_);
    Relay::begin(entry);
  }

 private:
  uint64_t most_;
  uint64_t bytes_ = 0;
};

}  // namespace

std::string Maker::own_key(const std::string& digest) const {
  return realm.empty() ? digest
                       : std::string(kDigestPrefix) + sha256_hex("dsec realm " + realm + " " + digest);
}

Maker::Reader Maker::bounded_disk(Reader read) const {
  return [read = std::move(read), most = most_bytes, taken = uint64_t{0}](std::span<char> buffer) mutable {
    const std::string_view bytes(buffer.data(), read(buffer));
    for (size_t at = 0; at < bytes.size() && most < INT64_MAX; at += kDiskBlockBytes) {
      const std::string_view block = bytes.substr(at, kDiskBlockBytes);
      if (block.find_first_not_of('\0') != std::string_view::npos) take(block.size(), taken, most);
    }
    return bytes.size();
  };
}

Source Maker::bounded(Source source) const {
  if (most_bytes >= INT64_MAX) return source;
  return [source = std::move(source), most = most_bytes](tree::Sink& sink) {
    WithinQuota guarded(sink, most);
    source(guarded);
  };
}

}  // namespace dsec::image
