#include "wire/messages.h"

#include "base/text.h"

namespace dsec::wire {
namespace {

struct Failure {
  std::string code;
  std::string message;
  int32_t os_error = 0;
  std::string fault;

  auto fields() { return std::tie(code, message, os_error, fault); }
};

struct EntryMessage : tree::Entry {
  auto fields() {
    return std::tie(path, kind, mode, uid, gid, mtime_seconds, mtime_nanoseconds, size, target, device_major,
                    device_minor);
  }
};

}  // namespace

Error too_large(const std::string& path, uint64_t max_size) {
  return {Code::limit_exceeded,
          quote(path) + " is larger than max_size, " + std::to_string(max_size) + " bytes"};
}

std::string encode_failure(const Error& error) {
  return encode(Failure{std::string(name_of(error.code())), error.what(), error.os_error(),
                        std::string(name_of(error.fault()))});
}

Error decode_failure(std::string_view payload) {
  auto failure = decode<Failure>(payload);
  const Error error(code_named(failure.code).value_or(Code::internal), std::move(failure.message),
                    failure.os_error);
  return error.blamed_on(fault_named(failure.fault).value_or(error.fault()));
}

std::string encode_entry(const tree::Entry& entry) { return encode(EntryMessage{entry}); }

tree::Entry decode_entry(std::string_view payload) {
  tree::Entry entry = decode<EntryMessage>(payload);
  if (entry.kind > tree::Kind::socket) throw Error(Code::internal, "an entry is of an unknown kind");
  return entry;
}

}  // namespace dsec::wire
