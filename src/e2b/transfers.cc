#include <boost/algorithm/string/predicate.hpp>

#include "base/text.h"
#include "codec/json.h"
#include "e2b/entries.h"
#include "e2b/gunzip.h"
#include "e2b/multipart.h"
#include "e2b/routes.h"

// Files' contents, which stream in both directions.
namespace dsec::e2b {
namespace {

constexpr std::string_view kBytesType = "application/octet-stream";
constexpr size_t kMostFilesAtOnce = 10'000;

class Download : public foreign::Listener {
 public:
  explicit Download(http::Exchange& exchange) : exchange_(exchange) {}

  Task<> data(std::string_view bytes, bool /*is_error_output*/) override {
    return exchange_.send_piece(kBytesType, {}, bytes, false);
  }

 private:
  http::Exchange& exchange_;
};

// A gateway would take a body that fails for a client that has gone, and not pass the reason on.
class WatchedInput : public async::Input {
 public:
  explicit WatchedInput(async::Input& input) : input_(input) {}

  Task<size_t> read(std::span<char> buffer) override {
    try {
      co_return co_await input_.read(buffer);
    } catch (const Error& error) {
      if (error.fault() == Fault::request) mistake = error;
      throw;
    }
  }
  void abandon() override { input_.abandon(); }

  std::optional<Error> mistake;

 private:
  async::Input& input_;
};

Task<json::object> upload(Visit& visit, Users& users, std::string path, async::Input& content) {
  if (path.empty()) throw Error(Code::invalid_argument, "a file to write has no path");
  path = co_await users.resolve(path);
  WatchedInput input(content);
  Ask ask = users.ask_to_make("file", path);
  ask.input = &input;
  try {
    co_await visit.api.call(ask);
  } catch (const Error& error) {
    throw input.mistake.value_or(error);
  }
  json::object written;
  written["path"] = codec::as_text(tidy(path));
  written["name"] = codec::as_text(name_in(tidy(path)));
  written["type"] = "file";
  co_return written;
}

Task<> upload_parts(Visit& visit, Users& users, async::Input& body, json::array& written) {
  Multipart multipart(body, visit.header("Content-Type"));
  for (;;) {
    const std::optional<Multipart::Part> part = co_await multipart.next();
    if (!part) co_return;
    if (part->name != "file") throw unsupported("the form's field " + quote(part->name));
    if (written.size() == kMostFilesAtOnce)
      throw Error(Code::limit_exceeded, "a request has at most 10000 files");
    std::string path = visit.query("path");
    if (!path.empty() && !written.empty()) throw Error(Code::invalid_argument, "path is for one file alone");
    if (path.empty()) path = part->file_name;
    json::object file = co_await upload(visit, users, path, multipart);
    written.push_back(std::move(file));
  }
}

void refuse_metadata(const Visit& visit) {
  for (const auto& [name, value] : visit.exchange.head().headers) {
    if (boost::istarts_with(name, "X-Metadata-")) throw unsupported("a file's metadata");
  }
}

}  // namespace

// Uncompressed, whatever the client accepts.
Task<> read_file(Visit& visit, const Sandbox& sandbox) {
  visit.allow_queries({"path", "username"});
  Users users(visit, sandbox);
  co_await users.load();
  const std::string path = co_await users.resolve(visit.query("path"));
  const Ask ask = users.ask_about("GET", {"file"}, path);
  Download download(visit.exchange);
  co_await visit.api.stream(ask, download);
  const std::string_view nothing;
  co_await visit.exchange.send_piece(kBytesType, nothing, nothing, true);
}

Task<> write_files(Visit& visit, const Sandbox& sandbox) {
  visit.allow_queries({"path", "username"});
  refuse_metadata(visit);
  const std::string coding = visit.header("Content-Encoding");
  if (!coding.empty() && coding != "gzip" && coding != "identity")
    throw unsupported("Content-Encoding " + quote(coding));
  const std::unique_ptr<async::Input> unpacked = coding == "gzip" ? gunzip(visit.exchange) : nullptr;
  async::Input& body = unpacked ? *unpacked : visit.exchange;
  Users users(visit, sandbox);
  co_await users.load();

  json::value answer;
  json::array& written = answer.emplace_array();
  const std::string type = visit.header("Content-Type");
  if (boost::istarts_with(type, "multipart/form-data")) {
    co_await upload_parts(visit, users, body, written);
  } else if (boost::istarts_with(type, kBytesType)) {
    json::object file = co_await upload(visit, users, visit.query("path"), body);
    written.push_back(std::move(file));
  } else {
    throw unsupported("the Content-Type " + quote(type), "send multipart/form-data or an octet-stream");
  }
  co_await visit.answer(200, answer);
}

}  // namespace dsec::e2b
