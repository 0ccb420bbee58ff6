#include "cli/http.h"

#include <sys/socket.h>

#include <array>

#include "cli/client.h"
#include "cli/input_window.h"
#include "failure.h"

namespace dsec::cli {
namespace {

using namespace std::string_literals;
using testing::EndsWith;

constexpr std::string_view kOk = "HTTP/1.1 200 OK\r\n\r\n";

// The server's whole answer is waiting before the request starts, and it reads nothing meanwhile.
class Http : public testing::Test {
 protected:
  Http() {
    std::array<int, 2> ends{};
    check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make sockets");
    client_.reset(ends[0]);
    server_.reset(ends[1]);
  }

  void answer(std::string_view bytes) {
    write_all(server_.get(), bytes);
    ::shutdown(server_.get(), SHUT_WR);
  }

  Exchange send(std::function<void(const Upload&)> produce = {}) {
    return {std::move(client_), {.method = "PUT", .target = "/", .produce = std::move(produce)}};
  }

  std::string request() {
    std::string text(4096, '\0');
    text.resize(read_full(server_.get(), text));
    return text;
  }

  static std::string body_of(Exchange exchange) {
    std::string body;
    std::array<char, 3> buffer{};
    while (const size_t count = exchange.read_some(buffer)) body.append(buffer.data(), count);
    return body;
  }

  void read_frames() {
    Exchange exchange = send();
    for (FrameReader frames(exchange); frames.next();) continue;
  }

 private:
  Fd client_;
  Fd server_;
};

TEST_F(Http, ReadsAChunkedBody) {
  answer("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n1\r\n!\r\n0\r\n\r\n");
  EXPECT_EQ(body_of(send()), "hello!");
}

TEST_F(Http, ACutBodyIsAnError) {
  answer("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhello");
  EXPECT_THAT([&] { body_of(send()); }, FailsWith(Code::unavailable, "hung up"));
}

TEST_F(Http, AnotherProtocolIsAnError) {
  answer("SSH-2.0-OpenSSH\r\n\r\n");
  EXPECT_THAT([&] { send(); }, FailsWith(Code::unavailable, "not HTTP"));
}

TEST_F(Http, AnAnswerEndsAnEndlessUpload) {
  answer("HTTP/1.1 400 Bad\r\nContent-Length: 2\r\n\r\nno");
  Exchange exchange = send([](const Upload& upload) {
    while (true) upload.write(std::string(1 << 20, 'x'));
  });
  EXPECT_EQ(exchange.status(), 400);
  EXPECT_EQ(body_of(std::move(exchange)), "no");
}

TEST_F(Http, AnAnswerEndsAWaitForInput) {
  answer("HTTP/1.1 204 No Content\r\n\r\n");
  const Pipe silent = make_pipe();
  EXPECT_EQ(body_of(send([&](const Upload& upload) { upload.write_from(silent.read.get(), "input"); })), "");
}

TEST_F(Http, AFailedProducerLeavesTheRequestUnfinished) {
  const auto produce = [](const Upload& upload) {
    upload.write("half");
    throw file_error("read a file", EIO);
  };
  EXPECT_THAT([&] { send(produce); }, FailsWith(Code::file_error, "read a file"));
  EXPECT_THAT(request(), EndsWith("\r\n\r\n4\r\nhalf\r\n"));
}

TEST_F(Http, AnUpgradeKeepsWhatCameWithTheHeader) {
  answer("HTTP/1.1 101 Switching Protocols\r\nUpgrade: tcp\r\n\r\nhello");
  EXPECT_EQ(send().take_over().second, "hello");
}

TEST_F(Http, AWindowKeepsTheLatestInput) {
  Pipe input = make_pipe();
  write_all(input.write.get(), "abcdef");
  input.write.reset();
  InputWindow window(input.read.get(), 4);
  const auto produce = [&](const Upload& upload) {
    while (!window.has_ended()) window.send_more(upload);
    upload.write("|");
    window.send_kept(upload);
    throw file_error("stop", EIO);
  };
  EXPECT_THAT([&] { send(produce); }, FailsWith(Code::file_error, "stop"));
  EXPECT_EQ(window.start(), 2);
  EXPECT_THAT(request(), EndsWith("|\r\n2\r\ncd\r\n2\r\nef\r\n"));
}

TEST_F(Http, FramesComeInOrder) {
  answer(std::string(kOk) + "\1\0\0\0\3out\1\0\0\0\0\2\0\0\0\3err\3\0\0\0\2{}"s);
  Exchange exchange = send();
  FrameReader frames(exchange);
  EXPECT_EQ(frames.next().value().data, "out");
  EXPECT_TRUE(frames.next().value().is_stderr);
  EXPECT_FALSE(frames.next());
  EXPECT_TRUE(frames.ending().is_object());
}

TEST_F(Http, FramesWithNoEndAreCutOff) {
  answer(std::string(kOk) + "\1\0\0\0\3out"s);
  EXPECT_THAT([&] { read_frames(); }, FailsWith(Code::unavailable, "cut off"));
}

TEST_F(Http, AFrameOverTheLimitIsRefused) {
  answer(std::string(kOk) + "\1\0\x10\0\1"s);
  EXPECT_THAT([&] { read_frames(); }, FailsWith(Code::unavailable, "not that of a dsec node"));
}

TEST_F(Http, AnErrorFrameIsThrown) {
  const std::string error = R"({"code": "sandbox_stopped", "message": "gone"})";
  answer(std::string(kOk) + "\4\0\0\0"s + static_cast<char>(error.size()) + error);
  EXPECT_THAT([&] { read_frames(); }, FailsWith(Code::sandbox_stopped, "gone"));
}

}  // namespace
}  // namespace dsec::cli
