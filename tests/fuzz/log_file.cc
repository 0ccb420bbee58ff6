// A sandbox's log, as a crash or a bad disk may leave it.

#include <fcntl.h>

#include "journal/file.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using namespace journal;

std::string log_of(const Operation& operation, const Outcome& outcome) {
  const Fd file = file_of({});
  uint64_t size = 0;
  const Record records[] = {record_of(1, operation, true), record_of(1, outcome, true)};
  File::to_write(AT_FDCWD, path_of_fd(file.get())).append(size, records);
  std::string bytes(size, '\0');
  read_full_at(file.get(), bytes, 0);
  return bytes;
}

}  // namespace

bool examine(std::string_view input) {
  const Fd stored = file_of(input);
  const auto file = unless_refused({Code::unreadable_data},
                                   [&] { return File::to_read(AT_FDCWD, path_of_fd(stored.get())); });
  if (!file) return false;
  // Damage costs the records that it touches, and not the log.
  const File::Survey survey = file->survey();
  REQUIRE(survey.size <= input.size());
  for (const Place& place : survey.places) {
    REQUIRE(place.beginning < survey.size && place.end < survey.size);
    const Entry entry = file->read(place);
    REQUIRE(entry.operation.key == place.key && entry.outcome.has_value() == (place.end != 0));
    REQUIRE(!entry.outcome || entry.outcome->error.has_value() != place.has_succeeded);
  }
  REQUIRE(file->survey(survey.size).places.size() == survey.places.size());
  return !survey.places.empty();
}

std::vector<std::string> seeds() {
  return {log_of({.name = "exec", .arguments = {{"command", "cat"}}, .input = Bytes::of("in"), .at = 1.5},
                 {.result = Bytes::of("{}"), .output = Bytes::of("in")}),
          log_of({.name = "stat", .key = "k", .fingerprint = "f", .call = "c", .is_first_try = true},
                 {.status = 404, .error = file_error("/a", ENOENT), .is_refusal = true})};
}

}  // namespace dsec::fuzz
