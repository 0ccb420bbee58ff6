#include "docker/untold_failures.h"

#include "async/event.h"
#include "codec/json.h"

namespace dsec::docker {
namespace {

constexpr const char* kFailureNote = "docker.failure";
constexpr std::chrono::milliseconds kLongestGapInStream(500);

// With no text it removes the note.
Task<> set_note(Visit& visit, const std::string& sandbox, std::string name, std::string text) {
  Ask ask = ask_sandbox(text.empty() ? "DELETE" : "PUT", sandbox, {"notes", name});
  if (!text.empty()) ask.json.emplace()["text"] = codec::as_text(text);
  foreign::Api lasting(visit.api, true);
  co_await foreign::try_call(lasting, ask);
}

}  // namespace

Task<> UntoldFailures::begin_stream(Visit& visit, const std::string& sandbox) {
  if (!visit.is_from_cli() && streams_[sandbox]++ == 0) co_await set_note(visit, sandbox, own_note_, door_);
}

Task<> UntoldFailures::end_stream(Visit& visit, const std::string& sandbox, const Error* failure) {
  if (failure != nullptr && !visit.is_from_cli())
    co_await set_note(visit, sandbox, kFailureNote, message_of(*failure));
  if (visit.is_from_cli() || --streams_[sandbox] > 0) co_return;
  streams_.erase(sandbox);
  co_await set_note(visit, sandbox, own_note_, "");
}

// Another gateway's, which is alive as long as it has a call on the sandbox.
Task<bool> UntoldFailures::is_orphaned(Visit& visit, const Container& container,
                                       const std::string& note) const {
  if (text_at(container.info.at("notes"), note) == door_) co_return true;
  if (container.info.at("calls") != 0) co_return false;
  co_await async::sleep_for(kLongestGapInStream);
  const std::string id = container.id();
  const Container later = co_await find_container(visit, id);
  co_return later.info.at("calls") == 0 && later.info.at("notes").as_object().contains(note);
}

Task<> UntoldFailures::tell(Visit& visit, const Container& container) const {
  const std::string sandbox = container.sandbox();
  std::string message = text_at(container.info.at("notes"), kFailureNote);
  if (!message.empty()) co_await note_told(visit, sandbox);
  for (const json::key_value_pair& note : container.info.at("notes").as_object()) {
    const std::string name = note.key();
    if (!name.starts_with(kStreamingNotes) || name == own_note_) continue;
    const bool was_cut = co_await is_orphaned(visit, container, name);
    if (!was_cut) continue;
    message = message_of(Error(Code::unavailable, "its server was stopped or restarted"));
    co_await set_note(visit, sandbox, name, "");
  }
  if (!message.empty())
    throw Objection(500, message + "; that was in an earlier exec, whose output is not to be trusted");
}

Task<> UntoldFailures::note_told(Visit& visit, const std::string& sandbox) {
  return set_note(visit, sandbox, kFailureNote, "");
}

}  // namespace dsec::docker
