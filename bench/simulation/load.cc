#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cluster/link.h"
#include "http/client.h"
#include "simulation.h"

namespace dsec::simulation {
namespace {

using async::Clock;
using async::Task;

// The paper's median is three containers of an image. One that everyone wants tries the guard against hot
// spots.
constexpr size_t kUsesOfImage = 3;
constexpr size_t kOnePopularIn = 5;

struct Tally {
  size_t next = 0;
  size_t rare = 0;
  size_t warm = 0;  // Of those of the rare images.
  std::vector<double> seconds;
};

std::string request_for(const Load& load, size_t number, bool is_popular, size_t rare) {
  const std::string head = "HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer " + load.token;
  if (load.only_asks_for_health) return "GET /healthz " + head + "\r\n\r\n";
  const std::string image = is_popular ? "popular" : fmt::format("{}-{}", load.job, rare / kUsesOfImage);
  const std::string body = fmt::format(
      R"({{"backend":"container","container_image":"{}","toolkits":["tools"],"memory_limit_mb":4096,)"
      R"("env":{{"TASK":"{}"}},"job":"{}","labels":{{"step":"1"}},"key":"{}-{}"}})",
      image, number, load.job, load.job, number);
  return fmt::format(
      "POST /v1/sandboxes {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{}", head,
      body.size(), body);
}

Task<> keep_asking(async::Loop& loop, const Load& load, Tally& tally) {
  async::Stream stream(loop, cluster::begin_connecting("127.0.0.1", load.port));
  const http::RequestHead kind{"POST"};
  while (tally.next < load.creations) {
    const size_t number = tally.next++;
    const bool is_popular = number % kOnePopularIn == 0;
    const std::string request = request_for(load, number, is_popular, is_popular ? 0 : tally.rare++);
    const Clock::time_point began = Clock::now();
    std::array<std::string_view, 1> parts{request};
    co_await stream.write(parts);
    http::ResponseReader reader(stream, kind);
    const http::ResponseHead head = co_await reader.read_head();
    std::string body;
    std::array<char, 2048> buffer;
    for (size_t count = 1; count > 0; body.append(buffer.data(), count))
      count = co_await reader.read_body(buffer);
    if (head.status >= 300) throw Error(Code::internal, "the gateway refused a creation: " + body);
    if (!is_popular && body.find(R"("was_warm":true)") != std::string::npos) ++tally.warm;
    tally.seconds.push_back(std::chrono::duration<double>(Clock::now() - began).count());
  }
}

}  // namespace

void run_load(const Load& load) {
  async::Loop loop;
  Tally tally;
  const Clock::time_point began = Clock::now();
  for (size_t count = 1; count < load.connections; ++count) loop.spawn(keep_asking(loop, load, tally));
  loop.run(keep_asking(loop, load, tally));
  const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
  std::ranges::sort(tally.seconds);
  fmt::print(R"({{"seconds":{},"median":{},"p99":{},"rare":{},"warm":{}}})", seconds,
             tally.seconds.at(tally.seconds.size() / 2), tally.seconds.at(tally.seconds.size() * 99 / 100),
             tally.rare, tally.warm);
}

}  // namespace dsec::simulation
