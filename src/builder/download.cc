#include "builder/download.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <resolv.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <future>

#include "base/text.h"
#include "base/units.h"
#include "builder/step_sandbox.h"
#include "digest/sha256.h"
#include "net/ranges.h"
#include "tree/path.h"
#include "web/client.h"
#include "web/url.h"

namespace dsec::builder {
namespace {

constexpr int kMostRedirects = 10;
constexpr uint64_t kMostBytes = 64 * kGiB;

Error failure(std::string why) { return {Code::build_failed, std::move(why)}; }

// By the gateway, as in a sandbox, and never by the host's resolver.
std::string address_of(const std::string& host) {
  in_addr address{};
  if (::inet_pton(AF_INET, host.c_str(), &address) == 1) return host;
  struct __res_state resolver{};
  check(::res_ninit(&resolver), "start a resolver");
  resolver.nscount = 1;
  resolver.nsaddr_list[0] = {
      .sin_family = AF_INET, .sin_port = htons(NS_DEFAULTPORT), .sin_addr = {htonl(net::kGatewayAddress)}};
  std::array<unsigned char, NS_PACKETSZ> answer{};
  const int size = ::res_nquery(&resolver, host.c_str(), ns_c_in, ns_t_a, answer.data(), answer.size());
  ::res_nclose(&resolver);
  ns_msg message{};
  ns_rr record{};
  if (size < 0 || ::ns_initparse(answer.data(), size, &message) < 0 ||
      ::ns_parserr(&message, ns_s_an, 0, &record) < 0 || ns_rr_rdlen(record) != sizeof address)
    throw failure("there is no address for " + quote(host));
  return net::dotted(::ns_get32(ns_rr_rdata(record)));
}

web::Response request(const web::Client& client, const Workshop& workshop, web::Url url) {
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    web::Response response = client.send({.url = url.text,
                                          .ca_file = workshop.services().registries.ca_file,
                                          .heeds_proxies = false,
                                          .check = [&] { workshop.check(); },
                                          .address = address_of(url.host.substr(0, url.host.find(':')))});
    if (response.status() == 200) return response;
    const auto location = response.status() / 100 == 3 ? response.header("Location") : std::nullopt;
    const auto next = location ? web::parse_url(*location, url.text) : std::nullopt;
    if (!next) throw failure(fmt::format("{} answered {}", url.host, response.status()));
    url = *next;
  }
  throw failure("it redirects over 10 times");
}

std::string file_name_in(std::string_view url) {
  const std::vector<std::string_view> parts = split(url.substr(0, url.find_first_of("?#")), '/');
  const std::string_view name = parts.size() > 3 ? parts.back() : "";
  return std::string(name.empty() || name == "." || name == ".." ? "download" : name);
}

// Into `file`. Returns its digest.
std::string fetch(const Workshop& workshop, const web::Url& url, int file, tree::Entry& entry) {
  const web::Client client(Code::build_failed);
  web::Response response = request(client, workshop, url);
  entry.mtime_seconds =
      web::parse_http_date(response.header("Last-Modified").value_or("")).value_or(std::time(nullptr));
  const auto require_within_limit = [](uint64_t bytes) {
    if (bytes > kMostBytes) throw Error(Code::limit_exceeded, "a download has at most 64 GiB");
  };
  require_within_limit(parse_number<uint64_t>(response.header("Content-Length").value_or("")).value_or(0));
  Sha256 hash;
  std::string buffer(256 * kKiB, '\0');
  while (const size_t size = response.read(buffer)) {
    entry.size += size;
    require_within_limit(entry.size);
    hash.add({buffer.data(), size});
    write_all(file, {buffer.data(), size});
  }
  return std::string(kDigestPrefix) + to_hex(hash.finish());
}

}  // namespace

Files download(Workshop& workshop, const std::string& text, const std::optional<std::string>& checksum) {
  const std::optional<web::Url> url = web::parse_url(text);
  if (!url) throw dockerfile::mistake(quote(text) + " is no valid URL");
  if (workshop.spec.sandbox.network_rules.empty())
    throw failure("the build has no network rules, so it can't reach " + url->host);
  const Fd file = workshop.store().make_scratch_file();
  tree::Entry entry{.path = file_name_in(text), .mode = 0600, .role = tree::Role::plain};
  std::string digest;
  {
    StepSandbox sandbox(workshop, workshop.spec.sandbox, workshop.files_of(std::vector<image::Layer>()));
    const Fd network = sandbox.network();
    try {
      digest = std::async(std::launch::async, [&] {
                 check(::setns(network.get(), CLONE_NEWNET), "enter a sandbox's network");
                 return fetch(workshop, *url, file.get(), entry);
               }).get();
    } catch (const Error& error) {
      if (error.code() != Code::build_failed) throw;
      throw failure(error.what() + sandbox.word_on_network());
    }
  }
  if (checksum && digest != checksum) throw failure("what " + url->host + " sent has the checksum " + digest);
  return workshop.files_of([&](tree::Sink& sink) {
    sink.begin(entry);
    check(::lseek(file.get(), 0, SEEK_SET), "read a download");
    std::string buffer(256 * kKiB, '\0');
    while (const size_t size = read_some(file.get(), buffer)) sink.write({buffer.data(), size});
  });
}

}  // namespace dsec::builder
