#include "journal/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <map>
#include <numeric>

#include "base/on_failure.h"
#include "codec/json.h"

namespace dsec::journal {
namespace {

namespace json = boost::json;
using codec::field_or;

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kFormat = 1;
constexpr size_t kShortBytes = 512;
constexpr size_t kMostParts = 5;

struct Header {
  std::array<char, 8> magic{'d', 's', 'e', 'c', '-', 'l', 'o', 'g'};
  uint64_t format = kFormat;
  uint64_t dropped = 0;
};

struct Head {
  enum class Kind : uint32_t { beginning = 0x31474542, end = 0x31444e45 };  // "BEG1", "END1"

  Kind kind{};
  uint32_t json_size = 0;
  uint64_t number = 0;
  std::array<uint64_t, kMostParts> kept{};
  std::array<uint64_t, kMostParts> sizes{};

  uint64_t record_size() const { return std::accumulate(kept.begin(), kept.end(), sizeof(Head) + json_size); }
};

auto parts_of(auto& outcome) {
  return std::array{&outcome.input, &outcome.preface, &outcome.result, &outcome.output,
                    &outcome.error_output};
}

template <typename Plain>
std::span<char> memory_of(Plain& plain) {
  return {reinterpret_cast<char*>(&plain), sizeof plain};
}

Record make_record(Head head, const json::object& object, std::span<const Bytes* const> parts,
                   bool has_contents) {
  Record record;
  for (size_t index = 0; const Bytes* const part : parts) {
    const bool is_kept = has_contents || part->size <= kShortBytes;
    head.kept.at(index) = record.parts.emplace_back(is_kept ? part->kept : std::string_view()).size();
    head.sizes.at(index++) = part->size;
  }
  const std::string text = json::serialize(object);
  head.json_size = text.size();
  record.head.append(memory_of(head).data(), sizeof head).append(text);
  return record;
}

void write_parts_at(int fd, std::span<iovec> parts, uint64_t at) {
  while (!parts.empty()) {
    size_t count = check(::pwritev(fd, parts.data(), parts.size(), at), "write a log");
    at += count;
    for (; !parts.empty() && parts.front().iov_len <= count; parts = parts.subspan(1))
      count -= parts.front().iov_len;
    if (count > 0) parts[0] = {static_cast<char*>(parts[0].iov_base) + count, parts[0].iov_len - count};
  }
}

// One record, read in order.
class RecordReader {
 public:
  RecordReader(int fd, uint64_t at) : fd_(fd), at_(at + read_full_at(fd, memory_of(head), at)) {}

  json::value read_json() {
    boost::system::error_code ignored;  // It is then null.
    return json::parse(read(head.json_size), ignored, {}, codec::kDeepJson);
  }

  void read_parts(std::span<Bytes* const> parts, uint64_t most_kept) {
    for (size_t index = 0; index < parts.size(); ++index) {
      const uint64_t kept = head.kept.at(index);
      *parts[index] = {read(kept > most_kept ? 0 : kept), head.sizes.at(index)};
      at_ += kept - parts[index]->kept.size();
    }
  }

  Head head;

 private:
  std::string read(size_t size) {
    std::string bytes(size, '\0');
    if (read_full_at(fd_, bytes, at_) < size) throw Error(Code::unreadable_data, "a log has been cut short");
    at_ += size;
    return bytes;
  }

  int fd_;
  uint64_t at_;
};

// These two are null if the JSON is damaged: it is no object, or a field is of the wrong kind.
std::optional<Operation> operation_in(json::value value) try {
  json::object& object = value.as_object();
  Operation operation{.name = field_or<std::string>(object, "operation", {}),
                      .fingerprint = field_or<std::string>(object, "fingerprint", {}),
                      .call = field_or<std::string>(object, "call", {}),
                      .is_first_try = object.contains("first_try"),
                      .at = field_or(object, "at", 0.0),
                      .dropped_arguments = field_or<uint64_t>(object, "dropped_arguments", 0)};
  if (object.contains("key")) operation.key = field_or<std::string>(object, "key", {});
  if (object.contains("arguments")) operation.arguments = std::move(object["arguments"].as_object());
  return operation;
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception&) {
  return std::nullopt;
}

std::optional<Outcome> outcome_in(const json::value& value) try {
  const json::object& object = value.as_object();
  Outcome outcome{.status = field_or(object, "status", 200),
                  .duration = field_or(object, "duration", 0.0),
                  .is_refusal = object.contains("refusal")};
  if (const json::value* const error = object.if_contains("error")) outcome.error = codec::error_from(*error);
  return outcome;
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception&) {
  return std::nullopt;
}

template <typename Part>
Part undamaged(std::optional<Part> part) {
  if (!part) throw Error(Code::unreadable_data, "a record of a log is damaged");
  return std::move(*part);
}

}  // namespace

uint64_t Record::size() const {
  uint64_t total = head.size();
  for (const std::string_view part : parts) total += part.size();
  return total;
}

Record record_of(uint64_t number, const Operation& operation, bool has_contents) {
  json::object object{{"operation", operation.name}, {"at", operation.at}};
  if (const size_t size = has_contents ? 0 : json::serialize(operation.arguments).size();
      size > kShortBytes) {
    object["dropped_arguments"] = size;
  } else {
    object["arguments"] = operation.arguments;
  }
  if (operation.key) object.insert({{"key", *operation.key}, {"fingerprint", operation.fingerprint}});
  if (!operation.call.empty()) object["call"] = operation.call;
  if (operation.is_first_try) object["first_try"] = true;
  return make_record({.kind = Head::Kind::beginning, .number = number}, object, std::array{&operation.input},
                     has_contents);
}

Record record_of(uint64_t number, const Outcome& outcome, bool has_contents) {
  json::object object{{"status", outcome.status}, {"duration", outcome.duration}};
  if (outcome.error) (object["error"] = codec::object_of(*outcome.error)).as_object().erase("screenshot");
  if (outcome.is_refusal) object["refusal"] = true;
  return make_record({.kind = Head::Kind::end, .number = number}, object, parts_of(outcome), has_contents);
}

File File::to_read(int directory, const std::string& name) {
  Fd fd(::openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd && errno != ENOENT) throw system_error("open the log " + name);
  Header header;
  if (fd) read_full_at(fd.get(), memory_of(header), 0);
  if (header.magic == Header().magic && header.format > kFormat)
    throw Error(Code::unreadable_data, "the log " + name + " is of a later format; use a newer dsec");
  return File(std::move(fd));
}

File File::to_write(int directory, const std::string& name) {
  return File(open_at(directory, name, O_WRONLY | O_CREAT, 0600));
}

// A crash of the host may leave zeros, or half a record. What follows the first such is not believed.
File::Survey File::survey(uint64_t most_bytes) const {
  Header header;
  if (!fd_ || most_bytes == 0 || read_full_at(fd_.get(), memory_of(header), 0) < sizeof header ||
      header.magic != Header().magic)
    return {};
  struct stat status{};
  check(::fstat(fd_.get(), &status), "examine a log");
  const uint64_t length = std::min<uint64_t>(status.st_size, most_bytes);
  Survey found{.size = sizeof header, .dropped = header.dropped};
  std::map<uint64_t, Place> places;
  while (found.size + sizeof(Head) <= length) {
    RecordReader reader(fd_.get(), found.size);
    const Head& head = reader.head;
    if (std::ranges::max(head.kept) > length || found.size + head.record_size() > length) break;
    if (head.kind != Head::Kind::beginning && head.kind != Head::Kind::end) break;
    const bool is_end = head.kind == Head::Kind::end;
    if (const auto operation = is_end ? std::nullopt : operation_in(reader.read_json())) {
      places[head.number] = {.number = head.number,
                             .beginning = found.size,
                             .key = operation->key,
                             .fingerprint = operation->fingerprint,
                             .call = operation->call,
                             .at = operation->at,
                             .is_first_try = operation->is_first_try};
    } else if (const auto outcome = is_end ? outcome_in(reader.read_json()) : std::nullopt; !outcome) {
      ++found.damaged;
    } else if (const auto begun = places.find(head.number); begun != places.end()) {
      begun->second.end = found.size;
      begun->second.has_succeeded = !outcome->error;
      begun->second.is_refusal = outcome->is_refusal;
    }
    found.size += head.record_size();
  }
  for (auto& [number, place] : places) found.places.push_back(std::move(place));
  return found;
}

Entry File::read(const Place& place, uint64_t most_kept) const {
  RecordReader reader(fd_.get(), place.beginning);
  Entry entry{undamaged(operation_in(reader.read_json()))};
  reader.read_parts(std::array{&entry.operation.input}, most_kept);
  if (place.end != 0) entry.outcome = read_outcome(place.end, most_kept);
  if (place.at == 0) return entry;
  if (entry.outcome) entry.outcome->duration += entry.operation.at - place.at;
  entry.operation.at = place.at;
  return entry;
}

Outcome File::read_outcome(uint64_t at, uint64_t most_kept) const {
  if (!fd_) throw Error(Code::result_dropped, "that key has run, and its log has been removed");
  RecordReader reader(fd_.get(), at);
  Outcome outcome = undamaged(outcome_in(reader.read_json()));
  reader.read_parts(parts_of(outcome), most_kept);
  return outcome;
}

uint64_t File::append(uint64_t& size, std::span<const Record> records) const {
  Header header;
  std::vector<iovec> parts;
  uint64_t end = size;
  const auto add = [&](std::string_view bytes) {
    if (!bytes.empty()) parts.push_back({const_cast<char*>(bytes.data()), bytes.size()});
    end += bytes.size();
  };
  if (size == 0) {
    cut_to(0);  // An earlier sandbox may have had the same key, and so the same id.
    add({memory_of(header).data(), sizeof header});
  }
  uint64_t last = 0;
  for (const Record& record : records) {
    last = end;
    add(record.head);
    std::ranges::for_each(record.parts, add);
  }
  const OnFailure undo([&] { cut_to(size); });
  write_parts_at(fd_.get(), parts, size);
  size = end;
  return last;
}

void File::set_dropped(uint64_t count) const {
  check(::pwrite(fd_.get(), &count, sizeof count, offsetof(Header, dropped)), "write a log");
}

// ext4 flushes a file at its close if it was ever truncated to nothing, so an empty one is left alone.
void File::cut_to(uint64_t size) const {
  if (static_cast<uint64_t>(check(::lseek(fd_.get(), 0, SEEK_END), "examine a log")) > size)
    check(::ftruncate(fd_.get(), size), "shorten a log");
}

}  // namespace dsec::journal
