#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::net {

struct Refusal {
  enum class Cause : uint8_t { rules, limit, unreachable };  // The names are public.

  std::string host;
  uint16_t port = 0;
  std::string_view protocol;  // "tcp", "udp", "dns", "pypi" or "other".
  Cause cause = Cause::rules;
  std::string reason;

  bool operator==(const Refusal&) const = default;
};

// What one sandbox tried and did not reach. Like ones are counted together.
class Refusals {
 public:
  // When it is full, the commonest cause and protocol makes room, so that a flood hides no other kind.
  void add(Refusal refusal);
  std::string to_json() const;

 private:
  struct Entry {
    Refusal refusal;
    uint64_t count = 0;
    double first_at = 0;
    double last_at = 0;
  };
  void make_room();

  std::vector<Entry> entries_;
};

}  // namespace dsec::net
