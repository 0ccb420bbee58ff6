#include "vm/monitor.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/error.h"
#include "base/polls.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/units.h"

namespace dsec::vm {

namespace json = boost::json;

constexpr size_t kLongestLine = kMiB;

bool Monitor::await_more() {
  using Clock = std::chrono::steady_clock;
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline; console_.drain()) {
    Polls polls;
    polls.watch(fd(), POLLIN);
    polls.watch(console_.fd(), POLLIN);
    polls.wait(deadline - Clock::now());
    if (polls.events(fd()) != 0) return true;
  }
  return false;
}

bool Monitor::read_more() {
  std::array<char, 4 * kKiB> buffer;
  const ssize_t count = ::read(fd(), buffer.data(), buffer.size());
  if (count > 0) unread_.append(buffer.data(), count);
  if (unread_.size() > kLongestLine) throw Error(Code::internal, "QEMU's answer has no end");
  return count > 0;
}

std::optional<json::object> Monitor::next_answer() {
  for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos;) {
    json::object message = json::parse(std::string_view(unread_).substr(0, end)).as_object();
    unread_.erase(0, end + 1);
    if (message.contains("event")) {
      const json::value& data = message["data"];
      listener_(message.at("event").as_string(), data.is_object() ? data.get_object() : json::object());
    } else if (message["id"] == calls_) {
      return message;
    }
  }
  return std::nullopt;
}

json::value Monitor::call(std::string_view command, const json::object& arguments, int fd_to_pass) {
  const std::string request =
      json::serialize(json::object{{"execute", command}, {"arguments", arguments}, {"id", ++calls_}});
  if (fd_to_pass >= 0) {
    send_packet(fd(), request, std::array{fd_to_pass});
  } else {
    std::ignore = ::write(fd(), request.data(), request.size());  // If QEMU has ended, the read says so.
  }
  std::optional<json::object> answer;
  while (!answer) {
    if (!await_more()) throw Error(Code::deadline_exceeded, fmt::format("QEMU did not answer {}", command));
    if (!read_more())
      throw Error(Code::internal, fmt::format("QEMU ended before it had answered {}", command));
    answer = next_answer();
  }
  next_answer();  // Events that came with it.
  if (const auto* error = answer->if_contains("error")) {
    throw Error(Code::internal,
                fmt::format("QEMU refused {}: {}", command, std::string_view(error->at("desc").as_string())));
  }
  return (*answer)["return"];
}

bool Monitor::drain() {
  for (; wait_readable(fd(), {}); next_answer()) {
    if (!read_more()) return false;
  }
  return true;
}

}  // namespace dsec::vm
