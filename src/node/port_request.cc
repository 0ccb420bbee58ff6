#include "node/port_request.h"

#include <fmt/format.h>

#include <array>

#include "base/units.h"
#include "node/ports.h"

namespace dsec::node {
namespace {

using async::Clock;
using async::Task;

// Buffers begin small, since thousands of quiet requests may each have two.
void grow_if_full(std::string& buffer, size_t count) {
  if (count == buffer.size()) buffer.resize(256 * kKiB);
}

// Counts the time in which nothing waits for the caller.
class ServerClock {
 public:
  class Pause {
   public:
    explicit Pause(ServerClock& clock) : clock_(clock) { clock_.change(1); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { clock_.change(-1); }

   private:
    ServerClock& clock_;
  };

  async::Duration spent() const { return pauses_ > 0 ? spent_ : spent_ + (Clock::now() - since_); }

 private:
  void change(int pauses) {
    spent_ = spent();
    since_ = Clock::now();
    pauses_ += pauses;
  }

  async::Duration spent_{};
  Clock::time_point since_ = Clock::now();
  int pauses_ = 0;
};

// Sends and receives side by side. The first failure, or the response's end, ends both.
class Conversation {
 public:
  Conversation(Call& call, const PortRequest& request, Fd socket, async::Input& body)
      : call_(call),
        request_(request),
        body_(body),
        server_(call.services().loop, std::move(socket)),
        reader_(server_, request.head) {}

  Task<> run(std::string head, const PortResponse& response) {
    call_.on_cancel([this] { end(async::client_hung_up()); });
    call_.services().loop.spawn(guard(send(std::move(head))));
    call_.services().loop.spawn(guard(receive(response)));
    while (tasks_ > 0) {
      async::Duration patience = kEndCheckInterval;
      if (request_.timeout && !is_over_) {
        const async::Duration left = async::from_seconds(*request_.timeout) - clock_.spent();
        if (left <= left.zero()) end(timed_out());
        patience = std::clamp<async::Duration>(left, std::chrono::milliseconds(5), patience);
      }
      if (has_ended(call_)) server_.abort();
      task_ended_.clear();
      co_await task_ended_.wait(patience);
    }
    call_.on_cancel(nullptr);
    // A sandbox's end closes its sockets, which looks like the server's own doing.
    if (failure_ ? failure_->fault() == Fault::sandbox : reader_.ends_by_closing()) co_await require_alive();
    if (failure_) {
      call_.check_layers(*failure_);
      call_.check_pauses(*failure_);
      throw Error(*failure_);
    }
    // Like a command's result, an answer may have come of a failed read.
    call_.sandbox().layers.check_since(began_);
  }

 private:
  Error timed_out() const {
    return {Code::response_timed_out, fmt::format("the server on port {} took more than {:g} seconds",
                                                  request_.port, *request_.timeout)};
  }

  void end(std::optional<Error> failure) {
    if (std::exchange(is_over_, true)) return;
    failure_ = std::move(failure);
    if (failure_) {
      server_.abort();
    } else {
      server_.shut_down();
    }
    body_.abandon();
  }

  Task<> guard(Task<> task) {
    try {
      co_await std::move(task);
    } catch (const std::exception&) {
      end(current_error());
    }
    --tasks_;
    task_ended_.set();
  }

  Task<size_t> read_body(std::span<char> buffer) {
    const ServerClock::Pause pause(clock_);
    co_return co_await body_.read(buffer);
  }

  Error wrong_size(std::string_view how) const {
    return {Code::invalid_argument,
            fmt::format("the body is {} than body_size, {}", how, request_.head.body_size)};
  }

  // A body of the wrong size is found out before the server has a whole request.
  Task<> send(std::string head) {
    std::string buffer(4 * kKiB, '\0');
    std::array<std::string_view, 1> piece{head};
    for (uint64_t left = request_.head.body_size;;) {
      if (left == 0) {
        std::array<char, 1> beyond{};
        const size_t count = co_await read_body(beyond);
        if (count > 0) throw wrong_size("longer");
      }
      const size_t size = piece[0].size();
      const bool is_taken = co_await server_.write(piece);
      if (!is_taken || left == 0) co_return;
      grow_if_full(buffer, size);
      const size_t count =
          co_await read_body(std::span(buffer).first(std::min<uint64_t>(buffer.size(), left)));
      if (count == 0) throw wrong_size("shorter");
      piece[0] = {buffer.data(), count};
      left -= count;
    }
  }

  Task<> receive(const PortResponse& response) {
    const http::ResponseHead head = co_await reader_.read_head();
    {
      const ServerClock::Pause pause(clock_);
      co_await response.begin(head);
    }
    for (std::string buffer(4 * kKiB, '\0');;) {
      const size_t count = co_await reader_.read_body(buffer);
      if (count == 0) break;
      const ServerClock::Pause pause(clock_);
      co_await response.body.write({buffer.data(), count});
      grow_if_full(buffer, count);
    }
    end(std::nullopt);
  }

  // By asking, since the agent of a lost sandbox is the last of its processes to count as ended.
  Task<> require_alive() {
    call_.throw_if_ended();
    const auto instance = call_.sandbox().instance();
    const auto status = co_await ping(call_.services().loop, *instance);
    if (!status) co_await call_.fail_for_silence();
    call_.throw_if_ended();
  }

  Call& call_;
  const PortRequest& request_;
  async::Input& body_;
  async::Stream server_;
  http::ResponseReader reader_;
  ServerClock clock_;
  Clock::time_point began_ = Clock::now();
  std::optional<Error> failure_;
  bool is_over_ = false;
  int tasks_ = 2;
  async::Event task_ended_;
};

}  // namespace

Task<> request_port(Call& call, const PortRequest& request, async::Input& body,
                    const PortResponse& response) {
  if (request.timeout) validate_seconds("timeout", *request.timeout);
  std::string head = http::to_bytes(request.head, fmt::format("localhost:{}", request.port));
  Fd socket = co_await connect_port(call, request.port);
  Conversation conversation(call, request, std::move(socket), body);
  co_await conversation.run(std::move(head), response);
}

}  // namespace dsec::node
