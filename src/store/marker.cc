#include "store/marker.h"

#include <fcntl.h>

#include "base/files.h"
#include "base/text.h"

namespace dsec::store {

constexpr auto kBetweenReads = std::chrono::seconds(5);

bool Marker::is_due() const { return Clock::now() >= due_at_.load(); }

bool Marker::accept(const std::function<std::optional<std::string>()>& read) {
  // Asked first, or a thread that makes the store meanwhile would seem to have lost it.
  const bool is_known = was_seen_ || has_witness();
  const std::optional<std::string> contents = read();
  if (contents != kContents) due_at_ = Clock::time_point::min();
  if (!contents) {
    if (!is_known) return false;
    throw Transient(
        "its file dsec-store has gone, as when it is not mounted. If it was emptied on purpose, " +
        (witness_.empty() ? "" : "remove " + witness_ + " and ") + "restart the node");
  }
  if (*contents != kContents) {
    const auto version = parse_number<uint32_t>(split(*contents, '\n').front());
    throw Error(Code::unreadable_data, version > 1U
                                           ? "it is in the newer format " + std::to_string(*version) +
                                                 ", and dsec " DSEC_VERSION " reads format 1"
                                           : "its file dsec-store is damaged");
  }
  was_seen_ = true;
  due_at_ = Clock::now() + kBetweenReads;
  if (!witness_.empty() && !is_witnessed_.exchange(true)) write_witness();
  return true;
}

bool Marker::has_witness() const {
  return !witness_.empty() && exists_at(AT_FDCWD, witness_) &&
         read_file_at(AT_FDCWD, witness_) == url_ + "\n";
}

void Marker::write_witness() {
  try {
    if (!has_witness())
      write_all(open_at(AT_FDCWD, witness_, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(), url_ + "\n");
  } catch (const Error&) {
    is_witnessed_ = false;  // A full disk must not stop reads. The next look at the marker tries again.
  }
}

}  // namespace dsec::store
