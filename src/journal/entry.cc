#include "journal/entry.h"

#include "base/text.h"
#include "codec/json.h"
#include "digest/sha256.h"

namespace dsec::journal {

void Bytes::add(std::string_view more, uint64_t most_kept) {
  if (is_whole() && size < most_kept) kept.append(more.substr(0, most_kept - size));
  size += more.size();
}

std::string Operation::take_fingerprint() const {
  return to_hex(Sha256().add(name).add(codec::canonical(arguments)).add(input.kept).finish().substr(0, 16));
}

bool Outcome::is_whole() const {
  return preface.is_whole() && result.is_whole() && output.is_whole() && error_output.is_whole();
}

}  // namespace dsec::journal
