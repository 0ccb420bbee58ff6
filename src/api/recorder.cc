#include "api/recorder.h"

#include <array>

#include "api/exchanges.h"
#include "api/messages.h"
#include "base/text.h"
#include "codec/base64.h"
#include "codec/json.h"
#include "codec/request_json.h"
#include "digest/sha256.h"
#include "node/process_calls.h"

namespace dsec::api {
namespace {

using async::Task;

// These are about one try's way to the sandbox, and not about what is done there.
constexpr auto kTransportNames =
    std::to_array<std::string_view>({"key", "id", "resume", "stdin_offset", "patience", "on_hangup", "reader",
                                     "writer", "offset", "offer", "accountable"});

constexpr size_t kSmallInput = 64 * kKiB;

class TappedOutput : public async::Output {
 public:
  Task<> write(std::string_view more) override {
    bytes.add(more, journal::kMostKeptBytes);
    co_return;
  }
  journal::Bytes bytes;
};

Error too_much_input() {
  return {Code::limit_exceeded, "an operation with a key takes at most 32 MiB of input"};
}

class Recording {
 public:
  Recording(Context& context, const Route& route, const Logged& logged)
      : context_(context), exchange_(context.exchange), route_(route), logged_(logged) {}

  Task<> run() {
    if (logged_.body == Logged::Body::json) text_ = co_await read_json(exchange_);
    if (logged_.body == Logged::Body::json_line) text_ = co_await read_json_line(exchange_, input_);
    describe();
    log_ = co_await context_.services.logs.find(context_.subject);
    Task<> running = operation_.key ? run_once() : run_and_record();
    co_await std::move(running);
  }

 private:
  // What is wrong with the request is for the handler to say.
  void describe() {
    operation_ = {.name = std::string(logged_.name), .at = unix_now()};
    boost::json::object& arguments = operation_.arguments;
    try {
      if (auto body = text_.empty() ? nullptr : codec::parse_request_json(text_); body.is_object())
        arguments = std::move(codec::without_infinities(std::move(body)).get_object());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
    for (const auto& [name, value] : exchange_.request().query) {
      if (name == "key" && !arguments[name].is_null())
        throw Error(Code::invalid_argument, "the key is given twice");
      arguments[name] = codec::as_text(value);
    }
    if (!part_of(logged_).empty()) arguments[part_of(logged_)] = codec::as_text(context_.part);

    const auto text_of = [&](const char* name) -> std::optional<std::string> {
      const boost::json::value* const found = arguments.if_contains(name);
      return found != nullptr && found->is_string() ? std::optional<std::string>(found->get_string())
                                                    : std::nullopt;
    };
    if (logged_.repeat != Logged::Repeat::takes_no_key) operation_.key = text_of("key");
    const bool starts_process = logged_.repeat == Logged::Repeat::joins;
    process_ = text_of("id").value_or("");
    operation_.is_first_try = starts_process && text_of("resume") != "true";
    if (const auto given = logged_.body == Logged::Body::json ? text_of("stdin") : std::nullopt) {
      operation_.input = journal::Bytes::of(codec::decode_base64("stdin", *given));
      arguments.erase("stdin");
    }
    for (const std::string_view name : kTransportNames) arguments.erase(name);
    // Clients differ in which defaults they spell out.
    if (const auto* const env = arguments.if_contains("env"); env != nullptr && *env == boost::json::object())
      arguments.erase("env");
    if (logged_.name == "exec") {
      if (operation_.key && arguments["max_output"].is_null()) arguments["max_output"] = kMaxCollectedBytes;
      arguments.erase("stdout_offset");
      arguments.erase("stderr_offset");
    }
    // With the arguments, so that no call can take the place of another's entry.
    const std::string& name = starts_process || !process_.empty() ? process_ : exchange_.request().call;
    if (!operation_.key && !name.empty())
      operation_.call = sha256_hex(name + operation_.name + codec::canonical(arguments)).substr(0, 24);
  }

  Task<> read_more() {
    const size_t size = input_.size();
    input_.resize(size + std::clamp<size_t>(size, 4 * kKiB, 256 * kKiB));
    const size_t count = co_await exchange_.read(std::span(input_).subspan(size));
    input_.resize(size + count);
  }

  // Room is taken for all of it at once, or calls that each had a part could wait for each other.
  Task<node::InputRoom::Share> read_keyed_input() {
    constexpr uint64_t kMost = journal::kMostKeyedBytes;
    const std::optional<uint64_t> announced = exchange_.request().body_size;
    if (announced > kMost + text_.size() + 1) throw too_much_input();
    node::InputRoom::Share share;
    while (exchange_.has_unread_body()) {
      co_await read_more();
      if (input_.size() > kMost) throw too_much_input();
      if (share.place || input_.size() <= kSmallInput) continue;
      share = co_await context_.services.keyed_inputs.take(context_.place.project, exchange_.hangup(),
                                                           announced.value_or(kMost));
    }
    share.shrink(input_.size());
    co_return share;
  }

  Task<> handle_with(http::Exchange& exchange, Reply& reply, std::optional<std::string> keyed_id) {
    Context inner{context_,         exchange,      reply,          context_.caller,    context_.images,
                  context_.subject, context_.part, context_.place, std::move(keyed_id)};
    co_await route_.handle(inner);
  }

  // That of a full VM that has rebooted would take the process for one that never ran.
  Task<> require_same_agent(const std::string& process, async::Cancellation& stop) {
    const auto call = co_await context_.node.call(context_.subject, stop);
    try {
      if (call->sandbox().record().spec.computer) co_await node::inspect_process(*call, process, false);
    } catch (const Error& error) {
      if (error.code() != Code::process_not_found || error.os_error() == EOWNERDEAD) throw;
    }
  }

  Task<> work(bool is_repeat, journal::Outcome& outcome, async::Cancellation& stop) {
    if (is_repeat && logged_.repeat == Logged::Repeat::is_unknown) {
      throw Error(Code::outcome_unknown, "the node went away while the key " + quote(*operation_.key) +
                                             " ran, and it may have taken effect");
    }
    // With the sandbox's own, since a VM's forks have its processes.
    const std::string id = "key-" + sha256_hex(context_.subject + ' ' + *operation_.key).substr(0, 32);
    if (is_repeat && logged_.repeat == Logged::Repeat::joins) co_await require_same_agent(id, stop);
    StoredExchange stored(exchange_.request(), text_, std::move(input_), stop);
    Reply reply(stored);
    const Reply::Copy copy(reply, outcome, journal::kMostKeyedBytes, Reply::Copy::Excess::is_refused);
    try {
      co_await handle_with(stored, reply, id);
    } catch (const Error& error) {
      // As a refusal it would free the key, and the node may have run short only halfway.
      if (error.code() != Code::overloaded || logged_.repeat != Logged::Repeat::is_unknown) throw;
      throw Error(Code::outcome_unknown, error.what());
    }
  }

  Task<> run_once() {
    node::validate_key(*operation_.key);
    const node::InputRoom::Share room = co_await read_keyed_input();
    if (!input_.empty()) operation_.input = journal::Bytes::of(input_);
    operation_.fingerprint = operation_.take_fingerprint();
    const journal::Log::Work each = [this](bool is_repeat, journal::Outcome& outcome,
                                           async::Cancellation& stop) {
      return work(is_repeat, outcome, stop);
    };
    const auto outcome = co_await log_->once(operation_, each, exchange_.hangup());
    if (const std::optional<Error> lapse = context_.caller.find_lapse()) throw Error(*lapse);
    if (outcome->error) throw Error(*outcome->error);
    const bool has_choice = logged_.name == "read_file" || logged_.name == "download";
    const bool wants_frames = has_choice && exchange_.request().accept.find(kFramesType) != std::string::npos;
    const std::string_view type = wants_frames ? kFramesType : logged_.reply;
    co_await context_.reply.repeat(*outcome, type);
  }

  // A client that comes back for the rest of a command's output has the beginning, and this node has not.
  Task<> fetch_earlier_output(const wire::Offsets& skipped) {
    TappedOutput output;
    TappedOutput error_output;
    bool is_whole = false;
    try {
      async::Cancellation never;
      const node::ReadSpec from_start{.follows = false};
      const auto call = co_await context_.node.call(context_.subject, never);
      const wire::Offsets offsets = co_await node::begin_reading(*call, process_, from_start);
      is_whole = offsets == wire::Offsets{};
      if (is_whole) co_await node::relay_output(*call, wire::kUnlimited, output, error_output);
    } catch (const Error&) {
      is_whole = false;
    }
    outcome_.output = is_whole ? output.bytes : journal::Bytes{{}, outcome_.output.size + skipped.output};
    outcome_.error_output =
        is_whole ? error_output.bytes : journal::Bytes{{}, outcome_.error_output.size + skipped.error_output};
  }

  Task<> record_end() {
    if (std::exchange(has_ended_, true)) co_return;
    outcome_.duration = unix_now() - began_at_;
    journal::Bytes& input = outcome_.input;
    if (const uint64_t skipped = context_.bytes("stdin_offset").value_or(0); skipped > 0)
      input = {{}, input.size + skipped};
    if (exchange_.has_unread_body()) {
      const uint64_t json_size = text_.empty() ? 0 : text_.size() + 1;
      input.size = std::max(input.size + 1, exchange_.request().body_size.value_or(json_size) - json_size);
    }
    const wire::Offsets skipped = logged_.name == "exec" ? context_.offsets() : wire::Offsets();
    if (skipped != wire::Offsets() && number_ != 0) co_await fetch_earlier_output(skipped);
    co_await log_->end(number_, outcome_);
  }

  Task<> run_and_record() {
    // A command may end without having read its stdin, which should be on record all the same.
    if (logged_.name == "exec" && exchange_.request().body_size.value_or(UINT64_MAX) <= kSmallInput) {
      while (exchange_.has_unread_body()) co_await read_more();
    }
    began_at_ = operation_.at;
    operation_.input.kept.resize(std::min(operation_.input.kept.size(), journal::kMostKeptBytes));
    number_ = log_->begin(std::move(operation_));
    TappedExchange tapped(exchange_, text_, std::move(input_), outcome_.input);
    Reply::Copy copy(context_.reply, outcome_, journal::kMostKeptBytes, Reply::Copy::Excess::is_dropped);
    copy.before_end = [this] { return record_end(); };
    std::optional<Error> failure;
    try {
      co_await handle_with(tapped, context_.reply, std::nullopt);
    } catch (const std::exception&) {
      outcome_.error = failure = current_error();
    }
    co_await record_end();
    if (failure) throw Error(*failure);
  }

  Context& context_;
  http::Exchange& exchange_;
  const Route& route_;
  const Logged& logged_;
  std::string text_;   // The body's JSON.
  std::string input_;  // What has been read after that.
  journal::Operation operation_;
  std::shared_ptr<journal::Log> log_;

  // Of one without a key.
  std::string process_;
  double began_at_ = 0;
  uint64_t number_ = 0;
  journal::Outcome outcome_;
  bool has_ended_ = false;
};

}  // namespace

Task<> run_logged(Context& context, const Route& route, const Logged& logged) {
  const bool only_looks = logged.name == "wait" && !context.flag("wait", false);
  if (only_looks) co_return co_await route.handle(context);
  // Its id becomes the name of a file.
  if (!context.node.find_live(context.subject)) {
    const std::optional<iam::Place> place = co_await context.node.place_of(context.subject);
    if (!place) co_return co_await route.handle(context);
  }
  Recording recording(context, route, logged);
  co_await recording.run();
}

}  // namespace dsec::api
