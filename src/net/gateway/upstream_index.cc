#include "net/gateway/upstream_index.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>

#include "base/units.h"
#include "net/cutoff.h"
#include "net/proxy.h"
#include "web/url.h"

namespace dsec::net {
namespace {

using async::Task;

constexpr size_t kUpstreamThreads = 32;
constexpr int kMostUpstreamRedirects = 5;
constexpr uint64_t kMostListingBytes = 64 * kMiB;
constexpr size_t kMostRememberedPackages = 2048;
constexpr size_t kMostRememberedFiles = 200'000;
constexpr std::chrono::minutes kListingLife(10);
constexpr const char* kListingType = "application/vnd.pypi.simple.v1+json";

// The index's login is good for its own origin, and no other.
std::string with_login(const web::Url& url, const std::string& index) {
  const auto own = web::parse_url(index);
  if (!own || !own->has_origin_of(url)) return url.text;
  const auto path_start = [](const std::string& text) { return text.find('/', text.find("//") + 2); };
  return own->text.substr(0, path_start(own->text)) + url.text.substr(path_start(url.text));
}

// `url` becomes that of the answer.
web::Response get_following(const web::Client& client, const UpstreamIndex::Source& source, std::string& url,
                            const char* accepted) {
  for (int redirects = 0; redirects <= kMostUpstreamRedirects; ++redirects) {
    const auto parsed = web::parse_url(url);
    if (!parsed) break;
    const bool is_direct = web::is_loopback(parsed->host) ||
                           is_excepted(source.no_proxy, parsed->host.substr(0, parsed->host.rfind(':')));
    web::Response response = client.send({.url = with_login(*parsed, source.url),
                                          .headers = {{"Accept", accepted}},
                                          .ca_file = source.ca_file,
                                          .heeds_proxies = false,
                                          .proxy = is_direct ? "" : source.proxy});
    const auto location = response.header("Location");
    if (response.status() / 100 != 3 || !location) return response;
    url = web::parse_url(*location, url).value_or(web::Url()).text;
  }
  throw Error(Code::network_unavailable, "the upstream index leads to no usable URL");
}

void require_success(const web::Response& response) {
  if (response.status() != 200)
    throw Error(Code::network_unavailable, fmt::format("the upstream index answered {}", response.status()));
}

std::string string_in(const boost::json::value* object, const char* name) {
  const auto* const value =
      object != nullptr && object->is_object() ? object->get_object().if_contains(name) : nullptr;
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

bool is_set_in(const boost::json::object& object, const char* name) {
  const auto* const value = object.if_contains(name);
  return value != nullptr && !value->is_null() && *value != false;
}

std::string as_html(std::string_view text) {
  std::string html;
  for (const char byte : text) {
    const bool is_markup = byte == '&' || byte == '<' || byte == '>' || byte == '"';
    html += is_markup ? fmt::format("&#{};", static_cast<int>(byte)) : std::string(1, byte);
  }
  return html;
}

// The reason for a yanking is left out: it was written later, and may name the fix.
std::string anchor_for(const std::string& package, const boost::json::value& file) {
  const std::string name = string_in(&file, "filename");
  const std::string sha256 = string_in(file.as_object().if_contains("hashes"), "sha256");
  const std::string pythons = string_in(&file, "requires-python");
  std::string anchor = fmt::format(R"(<a href="/files/{}/{}{}{}")", package, web::percent_encode(name),
                                   sha256.empty() ? "" : "#sha256=", as_html(sha256));
  if (!pythons.empty()) anchor += fmt::format(R"( data-requires-python="{}")", as_html(pythons));
  if (is_set_in(file.as_object(), "yanked")) anchor += R"( data-yanked="")";
  if (is_set_in(file.as_object(), "core-metadata")) anchor += R"( data-core-metadata="true")";
  return anchor + ">" + as_html(name) + "</a>\n";
}

std::vector<Distribution> parse_listing(const std::string& package, const std::string& text,
                                        const std::string& url) try {
  const boost::json::value page = boost::json::parse(text);
  std::vector<Distribution> files;
  for (const boost::json::value& file : page.at("files").as_array()) {
    const std::string place = web::parse_url(string_in(&file, "url"), url).value_or(web::Url()).text;
    files.push_back({.filename = string_in(&file, "filename"),
                     .url = place.substr(0, place.find('#')),
                     .anchor = anchor_for(package, file),
                     .has_metadata = is_set_in(file.as_object(), "core-metadata"),
                     .uploaded_at = parse_second(string_in(&file, "upload-time"))});
  }
  return files;
} catch (const std::exception&) {
  throw Error(Code::network_unavailable, "the upstream index does not answer in the JSON of PEP 691");
}

}  // namespace

void UpstreamIndex::set_source(Source source) {
  source_ = std::move(source);
  remembered_.clear();
}

Task<> UpstreamIndex::run(std::function<void()> work) {
  if (!threads_) {
    client_.emplace(Code::network_unavailable);
    threads_.emplace(kUpstreamThreads);
  }
  return threads_->run(std::move(work));
}

void UpstreamIndex::forget_some() {
  const auto files_of = [](const auto& each) { return each->listing ? each->listing->size() : 0; };
  size_t files = 0;
  for (const auto& each : remembered_) files += files_of(each);
  while (!remembered_.empty() &&
         (files > kMostRememberedFiles || remembered_.size() > kMostRememberedPackages ||
          remembered_.front()->at + kListingLife < async::Clock::now())) {
    files -= files_of(remembered_.front());
    remembered_.pop_front();
  }
}

Task<UpstreamIndex::Listing> UpstreamIndex::list(std::string package) {
  forget_some();
  const auto found = std::ranges::find(remembered_, package, &Remembered::package);
  const bool is_first = found == remembered_.end();
  const auto entry = is_first ? remembered_.emplace_back(std::make_shared<Remembered>()) : *found;
  if (is_first) {
    entry->package = package;
    const Source source = source_;
    std::vector<Distribution> files;
    try {
      co_await run([&] {
        std::string url = source.url + package + "/";
        web::Response response = get_following(*client_, source, url, kListingType);
        if (response.status() == 404) return;
        require_success(response);
        files = parse_listing(package, response.text(kMostListingBytes), url);
      });
      entry->listing = std::make_shared<const std::vector<Distribution>>(std::move(files));
    } catch (const std::exception&) {
      entry->failure = current_error();
      remembered_.remove(entry);
    }
    entry->is_over.set();
  }
  co_await entry->is_over.wait();
  if (entry->failure) throw Error(*entry->failure);
  co_return entry->listing;
}

Task<web::Response> UpstreamIndex::open(std::string url) {
  const Source source = source_;
  std::optional<web::Response> response;
  co_await run([&] { require_success(response.emplace(get_following(*client_, source, url, "*/*"))); });
  co_return std::move(response).value();
}

Task<size_t> UpstreamIndex::read(web::Response& response, std::span<char> buffer) {
  size_t count = 0;
  co_await run([&] { count = response.read(buffer); });
  co_return count;
}

}  // namespace dsec::net
