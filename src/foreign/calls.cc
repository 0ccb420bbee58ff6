#include "foreign/calls.h"

#include "async/event.h"
#include "codec/json.h"

namespace dsec::foreign {
namespace {

using async::Task;

constexpr std::chrono::seconds kPatienceWithNode(60);
constexpr std::chrono::milliseconds kBetweenTries(200);

// The patience begins anew after each try that lasted.
class Tries {
 public:
  explicit Tries(const Api& api) : api_(api) {}

  bool allow_another_after(const Error& error) {
    const async::Clock::time_point now = async::Clock::now();
    if (now - std::exchange(last_failure_, now) > kPatienceWithNode / 4) first_failure_ = now;
    return error.code() == Code::unavailable && !api_.is_cancelled() &&
           now - first_failure_ < kPatienceWithNode;
  }

 private:
  const Api& api_;
  async::Clock::time_point first_failure_ = async::Clock::now();
  async::Clock::time_point last_failure_ = first_failure_;
};

class Counter : public Listener {
 public:
  Counter(Listener& next, Position& position) : next_(next), position_(position) {}

  Task<> preface(const boost::json::object& object) override {
    if (object.contains("stdout_offset")) {
      const std::array<uint64_t, 2> kept{codec::field_or<uint64_t>(object, "stdout_offset", 0),
                                         codec::field_or<uint64_t>(object, "stderr_offset", 0)};
      if (!std::exchange(position_.may_skip, false) && kept != position_.offsets)
        throw Error(Code::output_lost, "some of the output is no longer kept");
      position_.offsets = kept;
    }
    co_await next_.preface(object);
  }

  Task<> data(std::string_view bytes, bool is_error_output) override {
    position_.offsets.at(is_error_output ? 1 : 0) += bytes.size();
    return next_.data(bytes, is_error_output);
  }

 private:
  Listener& next_;
  Position& position_;
};

}  // namespace

Ask ask_sandbox(std::string method, const std::string& sandbox, std::initializer_list<std::string> rest) {
  Ask ask{.method = std::move(method), .path = {"sandboxes", sandbox}};
  ask.path.insert(ask.path.end(), rest);
  return ask;
}

Task<> try_call(Api& api, const Ask& ask) {
  try {
    co_await api.call(ask);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

Task<boost::json::object> call_patiently(Api& api, const Ask& ask) {
  for (Tries tries(api);;) {
    try {
      co_return co_await api.call(ask);
    } catch (const Error& error) {
      if (!tries.allow_another_after(error)) throw;
    }
    co_await async::sleep_for(kBetweenTries);
  }
}

Task<boost::json::object> follow_output(Api& api, const Ask& ask, Listener& listener, Position& position) {
  Counter counter(listener, position);
  for (Tries tries(api);;) {
    Ask rest = ask;
    rest.query.emplace_back("stdout_offset", std::to_string(position.offsets[0]));
    rest.query.emplace_back("stderr_offset", std::to_string(position.offsets[1]));
    try {
      co_return co_await api.stream(rest, counter);
    } catch (const Error& error) {
      if (!tries.allow_another_after(error)) throw;
    }
    co_await async::sleep_for(kBetweenTries);
  }
}

Task<boost::json::array> list_sandboxes(Api& api, const std::vector<std::string>& labels) {
  Ask ask{.method = "GET", .path = {"sandboxes"}};
  ask.query.emplace_back("subprojects", "false");
  for (const std::string& label : labels) ask.query.emplace_back("label", label);
  boost::json::object listing = co_await call_patiently(api, ask);
  co_return std::move(listing.at("sandboxes").as_array());
}

}  // namespace dsec::foreign
