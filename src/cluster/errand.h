#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "http/exchange.h"

namespace dsec::cluster {

// What a member tells a node beside a request, in the header Dsec-Errand. No text has a space.
struct Errand {
  enum class Terms {
    final,  // It is the key's node, or the call is no creation.
    order,  // The node refuses only if it is draining, and else lets it wait.
    offer,  // It also refuses what would have to wait.
  };

  std::string node;  // That it is meant for. Another may have got its address.
  std::string gateway;
  int64_t records_version = 0;  // The node must have come so far.
  int64_t images_version = 0;   // It changes whenever a call through that gateway may have changed a name.

  uint64_t ticket = 0;  // Of a creation that the gateway counts, and has held against the quotas.
  Terms terms = Terms::final;

  // Of a key or job: its digest, the node that it is bound to, and the run of the home that says so.
  std::string digest;
  std::string birth;
  std::string home_run;

  bool is_clients = false;  // A client has chosen its path, so that is none of the link's own.
  bool is_part = false;     // Another node has the same call, and puts it into the history.
};

std::string encode(const Errand& errand);
Errand decode_errand(std::string_view text);

// A node that has done nothing with a request says so in this header, with one of the words below.
inline constexpr const char* kRefusalHeader = "Dsec-Refusal";
inline constexpr const char* kIsFull = "full";
inline constexpr const char* kIsDraining = "draining";
inline constexpr const char* kIsAnother = "another";
inline constexpr const char* kHasMoved = "moved";
inline constexpr const char* kIsBehind = "behind";
inline constexpr const char* kLacksFence = "no-fence";  // See KeyHomes.
inline constexpr const char* kHasOtherFence = "other-fence";

// Marks the response so, and gives its error.
Error refusal(http::Exchange& exchange, const char* word, const std::string& why);

}  // namespace dsec::cluster
