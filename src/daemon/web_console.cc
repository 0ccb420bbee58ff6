#include "daemon/web_console.h"

#include <fcntl.h>

#include <filesystem>

#include "api/reply.h"
#include "base/files.h"

namespace dsec::daemon {
namespace {

// The second guard, after the page's own, against a sandbox's text that would run or fetch something.
// Terminals and charts set styles of their own.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' blob: data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

std::string_view type_of(const std::filesystem::path& file) {
  if (file.extension() == ".html") return "text/html; charset=utf-8";
  if (file.extension() == ".js") return "text/javascript; charset=utf-8";
  if (file.extension() == ".css") return "text/css; charset=utf-8";
  if (file.extension() == ".txt") return "text/plain; charset=utf-8";
  return file.extension() == ".svg" ? "image/svg+xml" : "";
}

}  // namespace

WebConsole::WebConsole(const std::string& directory) {
  if (!exists_at(AT_FDCWD, directory + "/index.html")) return;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    if (const std::string_view type = type_of(entry.path()); !type.empty())
      files_[entry.path().filename()] = {type, read_file_at(AT_FDCWD, entry.path())};
  }
}

// Not behind /t/TOKEN, which would put that into a browser's history.
bool WebConsole::claims(const http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  return (request.path.empty() || request.has_path("console") || request.has_path("console/*")) &&
         (request.method == "GET" || request.method == "HEAD") && !exchange.head().path.starts_with("/t/");
}

async::Task<> WebConsole::serve(http::Exchange& exchange) const {
  const http::Request& request = exchange.request();
  const auto found = files_.find(request.path.empty() ? "index.html" : request.path.back());
  if (found != files_.end()) {
    exchange.set_head(200, {{"Content-Security-Policy", kContentPolicy},
                            {"X-Content-Type-Options", "nosniff"},
                            {"Referrer-Policy", "no-referrer"},
                            {"Cache-Control", "no-cache"}});
    co_return co_await exchange.respond(200, found->second.type, found->second.bytes);
  }
  Error refusal(Code::route_not_found, "the console is at /");
  if (files_.empty())
    refusal = {Code::route_not_found,
               "the console is not built; run `scripts/setup --console`, and restart dsec"};
  api::Reply reply(exchange);
  co_await reply.fail(refusal);
}

}  // namespace dsec::daemon
