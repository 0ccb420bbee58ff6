#include "net/gateway/index_server.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"
#include "net/cutoff.h"

namespace dsec::net {
namespace {

using async::Task;

constexpr std::string_view kMetadataSuffix = ".metadata";
constexpr const char* kFileType = "application/octet-stream";

class IndexCall {
 public:
  IndexCall(UpstreamIndex& upstream, Link& link, http::Exchange& exchange)
      : upstream_(upstream), link_(link), exchange_(exchange), cutoff_(link.grants) {}

  Task<> answer() {
    std::vector<std::string> path = exchange_.request().path;
    std::erase(path, "");
    const std::string& method = exchange_.request().method;
    const bool is_page = path.size() == 2 && path[0] == "simple";
    const bool is_file = path.size() == 3 && path[0] == "files";
    package_ = is_page || is_file ? normal_package(path[1]).value_or("") : "";
    if (package_.empty() || (method != "GET" && method != "HEAD")) co_return co_await deny();
    if (const std::string* const rule = cutoff_.hides_package(package_))
      co_return co_await refuse(package_, *rule);

    const async::Turnstile::Place place = co_await link_.index_requests.enter();
    std::string failure;
    try {
      const UpstreamIndex::Listing listing = co_await upstream_.list(package_);
      if (is_page) co_return co_await send_page(*listing);
      co_return co_await send_file(*listing, path[2]);
    } catch (const Error& error) {
      if (error.code() == Code::unavailable) throw;  // The client has gone.
      failure = error.what();
    }
    link_.refusals.add({package_, 0, "pypi", Refusal::Cause::unreachable, failure});
    if (!exchange_.has_begun_response()) co_await exchange_.respond(502, "text/plain", failure);
  }

 private:
  // What is hidden looks the same as what never was.
  Task<> deny() { return exchange_.respond(404, "text/plain", "Not found\n"); }

  Task<> refuse(const std::string& what, const std::string& rule) {
    link_.refusals.add({what, 0, "pypi", Refusal::Cause::rules, fmt::format("the rule '{}' hides it", rule)});
    return deny();
  }

  Task<> send_page(const std::vector<Distribution>& files) {
    std::string anchors;
    const std::string* rule = nullptr;
    for (const Distribution& file : files) {
      rule = cutoff_.hides_upload(file.uploaded_at);
      if (rule == nullptr) anchors += file.anchor;
    }
    if (anchors.empty() && rule != nullptr) co_return co_await refuse(package_, *rule);
    if (anchors.empty()) co_return co_await deny();
    const std::string page = "<!DOCTYPE html>\n<html><body>\n" + anchors + "</body></html>\n";
    co_await exchange_.respond(200, "text/html; charset=utf-8", page);
  }

  Task<> send_file(const std::vector<Distribution>& files, std::string_view name) {
    const bool is_metadata = name.ends_with(kMetadataSuffix);
    if (is_metadata) name.remove_suffix(kMetadataSuffix.size());
    const auto file = std::ranges::find(files, name, &Distribution::filename);
    if (file == files.end() || (is_metadata && !file->has_metadata)) co_return co_await deny();
    if (const std::string* const rule = cutoff_.hides_upload(file->uploaded_at))
      co_return co_await refuse(file->filename, *rule);
    if (exchange_.request().method == "HEAD") co_return co_await exchange_.respond(200, kFileType, "");
    const std::string url = file->url + std::string(is_metadata ? kMetadataSuffix : "");
    web::Response response = co_await upstream_.open(url);
    std::string buffer(256 * kKiB, '\0');
    for (size_t count = 1; count > 0;) {
      count = co_await upstream_.read(response, buffer);
      const std::string_view piece(buffer.data(), count);
      co_await exchange_.send_piece(kFileType, {}, piece, count == 0);
    }
  }

  UpstreamIndex& upstream_;
  Link& link_;
  http::Exchange& exchange_;
  Cutoff cutoff_;
  std::string package_;
};

}  // namespace

Task<> answer_index_call(Shared& shared, Link& link, http::Exchange& exchange) {
  IndexCall call(shared.index, link, exchange);
  co_await call.answer();
}

}  // namespace dsec::net
