#include "image/maker.h"

#include "base/error.h"
#include "digest/sha256.h"
#include "tree/relay.h"

namespace dsec::image {
namespace {

class WithinQuota : public tree::Relay {
 public:
  WithinQuota(tree::Sink& next, uint64_t most) : Relay(next), most_(most) {}

  void begin(const tree::Entry& entry) override {
    if (entry.kind == tree::Kind::file && entry.size > most_ - std::exchange(bytes_, bytes_ + entry.size)) {
      throw Error(Code::quota_exceeded, "the quota has no room: max_stored_bytes is " +
                                            std::to_string(most_) + ", and these files alone are larger");
    }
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

Source Maker::bounded(Source source) const {
  return [source = std::move(source), most = most_bytes](tree::Sink& sink) {
    WithinQuota guarded(sink, most);
    source(guarded);
  };
}

}  // namespace dsec::image
