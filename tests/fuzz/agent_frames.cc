// What an agent, or a guest's init, sends to the node.

#include "trees.h"
#include "trunk/messages.h"
#include "wire/tree_frames.h"
#include "wire/watching.h"

namespace dsec::fuzz {
namespace {

using wire::Type;

wire::Frame take_frame(std::string_view& bytes) {
  wire::HeaderBytes head{};
  const size_t head_size = bytes.copy(head.data(), head.size());
  const wire::Header header = wire::decode_header(head, wire::kMaxPayloadBytes);
  REQUIRE(header.length <= wire::kMaxPayloadBytes);
  if (bytes.size() < head.size() + header.length) throw Error(Code::internal, "the agent has gone");
  wire::Frame frame{header.type, std::string(bytes.substr(head_size, header.length))};
  bytes.remove_prefix(head_size + header.length);
  return frame;
}

template <typename... Messages>
void require_round_trips(std::string_view payload) {
  const auto require_one = [&]<typename Message>(std::type_identity<Message>) {
    const auto message = unless_refused({Code::internal}, [&] { return wire::decode<Message>(payload); });
    if (!message) return;
    const std::string bytes = wire::encode(*message);
    REQUIRE(wire::encode(wire::decode<Message>(bytes)) == bytes);
    // No count of the peer's makes much out of little.
    REQUIRE(bytes.size() <= wire::encode(Message()).size() + 8 * payload.size());
  };
  (require_one(std::type_identity<Messages>()), ...);
}

bool examine_message(std::string_view bytes) {
  const auto frame = unless_refused({Code::internal}, [&] { return take_frame(bytes); });
  if (!frame) return false;
  require_round_trips<wire::Status, wire::Run, wire::Exit, wire::ProcessInfo, wire::DirEvent, wire::Offsets,
                      wire::KeptNetwork, trunk::Report, trunk::Traces, trunk::Answer, trunk::Question>(
      frame->payload);
  if (const auto error =
          unless_refused({Code::internal}, [&] { return wire::decode_failure(frame->payload); })) {
    const Error again = wire::decode_failure(wire::encode_failure(*error));
    REQUIRE(again.code() == error->code() && again.fault() == error->fault());
  }
  return true;
}

// The client of a download must get the tree that the node checked.
void examine_download(std::string_view bytes) {
  CheckedTree tree;
  const auto tar = unless_refused({Code::internal, Code::invalid_archive, Code::limit_exceeded}, [&] {
    wire::receive_tree([&] { return take_frame(bytes); }, tree);
    return tar_of(tree.members);
  });
  if (!tar) return;
  std::erase_if(tree.members, [](const Member& member) { return member.kind == tree::Kind::socket; });
  const auto essence = [](const Member& member) {
    const bool is_link = member.kind == tree::Kind::symlink || member.kind == tree::Kind::hardlink;
    return std::tuple(member.path, member.kind, member.mode, member.uid, member.gid, member.contents,
                      is_link ? member.target : "");
  };
  REQUIRE(std::ranges::equal(members_in(*tar), tree.members, {}, essence, essence));
}

}  // namespace

bool examine(std::string_view input) {
  examine_download(input);
  return examine_message(input);
}

std::vector<std::string> seeds() {
  std::string tree;
  send(sample_tree(), *wire::make_tree_sender([&](std::string_view bytes) { tree += bytes; }));
  return {tree, wire::frame_bytes(Type::run, wire::encode(wire::Run{.argv = {"sh", "-c", "true"}})),
          wire::frame_bytes(Type::process, wire::encode(wire::ProcessInfo{.id = "p", .pid = 2})),
          wire::frame_bytes(Type::done, wire::encode(trunk::Traces{.processes = {{2, "sleep"}}})),
          wire::frame_bytes(Type::failure, wire::encode_failure(file_error("open /a", ENOENT)))};
}

}  // namespace dsec::fuzz
