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

struct Attribute {
  std::string name;
  std::string value;

  auto fields() { return std::tie(name, value); }
};

struct EntryMessage : tree::Entry {
  std::vector<Attribute> attributes;

  auto fields() {
    return std::tie(path, kind, mode, uid, gid, mtime_seconds, mtime_nanoseconds, size, target, device_major,
                    device_minor, role, attributes, may_be_linked_to);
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

std::string encode_entry(const tree::Entry& entry) {
  EntryMessage message{entry};
  for (const auto& [name, value] : entry.xattrs) message.attributes.push_back({name, value});
  return encode(std::move(message));
}

tree::Entry decode_layers_entry(std::string_view payload) {
  auto message = decode<EntryMessage>(payload);
  if (message.kind > tree::Kind::socket || message.role > tree::Role::whiteout)
    throw Error(Code::internal, "an entry is of an unknown kind");
  // A type's bits in the mode, for one, would make it another kind of member in a tar.
  if (message.mode > 07777 || message.size > INT64_MAX || message.mtime_nanoseconds >= 1'000'000'000)
    throw Error(Code::internal, "an entry has an impossible mode, size or time");
  tree::Entry entry = message;
  for (auto& [name, value] : message.attributes) entry.xattrs[name] = std::move(value);
  return entry;
}

tree::Entry decode_entry(std::string_view payload) {
  tree::Entry entry = decode_layers_entry(payload);
  entry.xattrs.clear();
  entry.role = tree::Role::by_name;
  return entry;
}

}  // namespace dsec::wire
