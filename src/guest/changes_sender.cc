#include "guest/changes_sender.h"

#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "wire/messages.h"

namespace dsec::guest {

constexpr uint64_t kWorthAsking = 32 * kKiB;  // A smaller file is sent sooner than an answer comes.

bool ChangesSender::wants(const tree::Entry& entry) {
  if (entry.size < kWorthAsking && !entry.may_be_linked_to) return true;
  return ask({.entry = wire::encode_entry(entry)}).number != 0;
}

void ChangesSender::begin(const tree::Entry& entry) { add(wire::Type::entry, wire::encode_entry(entry)); }

void ChangesSender::write(std::string_view data) {
  for (size_t at = 0; at < data.size(); at += wire::kMaxPayloadBytes)
    add(wire::Type::data, data.substr(at, wire::kMaxPayloadBytes));
}

void ChangesSender::skip(uint64_t bytes) { add(wire::Type::hole, wire::encode(trunk::Answer{bytes})); }

void ChangesSender::finish() {
  add(wire::Type::done, {});
  flush();
}

void ChangesSender::add(wire::Type type, std::string_view payload) {
  batch_ += wire::frame_bytes(type, payload);
  if (batch_.size() >= 64 * kKiB) flush();
}

void ChangesSender::flush() { write_all(kCallFd, std::exchange(batch_, {})); }

trunk::Answer ChangesSender::ask(const trunk::Question& question) {
  add(wire::Type::offsets, wire::encode(question));
  flush();
  trunk::Answer whole{.has_more = true};
  while (whole.has_more) {
    const auto frame = wire::receive(kCallFd);
    if (!frame) ::_exit(0);
    auto part = wire::decode<trunk::Answer>(frame->payload);
    whole.number = part.number;
    whole.has_more = part.has_more;
    std::ranges::move(part.known, std::back_inserter(whole.known));
  }
  return whole;
}

}  // namespace dsec::guest
