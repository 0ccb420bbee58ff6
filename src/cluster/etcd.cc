#include "cluster/etcd.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <random>

#include "base/text.h"
#include "base/units.h"
#include "codec/base64.h"
#include "codec/json.h"

namespace dsec::cluster {
namespace {

namespace json = boost::json;
using Failure = web::TransportError::Kind;

constexpr int64_t kKeysInPage = 10'000;
constexpr uint64_t kMostReplyBytes = 256 * kMiB;
constexpr double kEtcdConnectSeconds = 2;
constexpr double kEtcdCallSeconds = 5;
constexpr double kEtcdWatchSeconds = 25 * 60;  // It tells of its progress every ten minutes.

// etcd takes 128 operations, and gives a nested transaction what the outer one has left of that.
constexpr size_t kWritesInGroup = 64;

// Its 64-bit numbers are strings, and a zero is left out.
int64_t number_at(const json::value& object, std::string_view name) {
  return parse_number<int64_t>(codec::field_or<std::string>(object.as_object(), name, "0")).value();
}

std::string bytes_at(const json::value& object, std::string_view name) {
  return codec::decode_base64(name, codec::field_or<std::string>(object.as_object(), name, {}));
}

const json::array& array_at(const json::object& object, std::string_view name) {
  static const json::array none;
  const json::value* const found = object.if_contains(name);
  return found == nullptr ? none : found->as_array();
}

json::object parse_reply(std::string_view text) {
  json::error_code error;
  json::value reply = json::parse(text, error);
  if (error || !reply.is_object())
    throw Error(Code::unavailable, "etcd did not answer as its JSON gateway does: " + quote(text));
  const json::value* const complaint = reply.get_object().if_contains("error");
  if (complaint != nullptr) throw Error(Code::unavailable, "etcd: " + json::serialize(*complaint));
  return std::move(reply.get_object());
}

// In TLS 1.3 a client learns only from a later alert that its certificate was refused.
Error failure_of(const web::TransportError& error) {
  if (error.kind() == Failure::certificate)
    return Error(Code::unauthenticated, error.what()).within("etcd's certificate is not trusted");
  const std::string_view text = error.what();
  if (text.find("alert") != text.npos &&
      (text.find("certificate") != text.npos || text.find("unknown ca") != text.npos))
    return Error(Code::unauthenticated, error.what()).within("etcd has refused this certificate");
  return error.within("etcd is out of reach");
}

}  // namespace

Etcd::Etcd(const Settings& settings)
    : settings_(settings), prefix_(settings.prefix + "/"), current_(std::random_device()() % 1024) {}

web::Request Etcd::request_to(const std::string& url, const char* path, const std::string& body) const {
  const auto either = [](const std::string& own, const std::string& common) {
    return own.empty() ? common : own;
  };
  return {.method = "POST",
          .url = url + path,
          // Or a member that is cut off from the others would go on serving a watch.
          .headers = {{"Grpc-Metadata-Hasleader", "true"}},
          .body = body,
          .ca_file = either(settings_.etcd_ca_file, settings_.ca_file),
          .heeds_proxies = false,
          .connect_seconds = kEtcdConnectSeconds,
          .stall_seconds = kEtcdCallSeconds,
          .check =
              [this] {
                if (stopping_.stop_requested()) throw Error(Code::unavailable, "this member is stopping");
              },
          .certificate = either(settings_.etcd_certificate, settings_.certificate),
          .key = either(settings_.etcd_key, settings_.key),
          .trusts_host_authorities = false,
          .says_what_it_accepts = false};  // Or etcd logs a warning for each call.
}

json::object Etcd::call(const char* path, const json::object& body, bool may_repeat) {
  const std::string text = json::serialize(body);
  const size_t first = current_;
  for (size_t tried = 1;; ++tried) {
    const bool is_last = tried == settings_.etcd.size();
    try {
      const std::string& url = settings_.etcd[(first + tried - 1) % settings_.etcd.size()];
      web::Response response = client_.send(request_to(url, path, text));
      const std::string reply = response.text(kMostReplyBytes);
      if (response.status() != 200)
        throw Error(Code::unavailable, "etcd has refused a call: " + quote(reply));
      return parse_reply(reply);
    } catch (const web::TransportError& error) {
      current_ = first + tried;
      if (is_last || (!may_repeat && error.kind() != Failure::unreachable)) throw failure_of(error);
    } catch (const Error&) {
      current_ = first + tried;
      if (is_last || !may_repeat) throw;
    }
  }
}

std::string Etcd::encoded(const std::string& key) const { return codec::to_base64(prefix_ + key); }

json::object Etcd::range_of(const std::string& beginning) const {
  std::string end = prefix_ + beginning;
  ++end.back();
  return {{"key", encoded(beginning)}, {"range_end", codec::to_base64(end)}};
}

Etcd::Pair Etcd::pair_of(const json::value& stored) const {
  return {bytes_at(stored, "key").substr(prefix_.size()), bytes_at(stored, "value"),
          number_at(stored, "create_revision"), number_at(stored, "mod_revision")};
}

std::optional<Etcd::Pair> Etcd::get(const std::string& key) {
  const json::object reply = call("/v3/kv/range", {{"key", encoded(key)}});
  const json::array& found = array_at(reply, "kvs");
  return found.empty() ? std::nullopt : std::optional(pair_of(found[0]));
}

Etcd::Listing Etcd::list(const std::string& beginning) {
  Listing listing;
  json::object request = range_of(beginning);
  request["limit"] = kKeysInPage;
  for (;;) {
    const json::object reply = call("/v3/kv/range", request);
    if (listing.revision == 0)
      request["revision"] = listing.revision = number_at(reply.at("header"), "revision");
    for (const json::value& each : array_at(reply, "kvs")) listing.pairs.push_back(pair_of(each));
    if (!codec::field_or(reply, "more", false)) return listing;
    request["key"] = encoded(listing.pairs.back().key + '\0');
  }
}

std::optional<int64_t> Etcd::commit(const Transaction& transaction) {
  json::array conditions;
  for (const auto& [key, revision] : transaction.unchanged)
    conditions.push_back(
        {{"key", encoded(key)}, {"target", "MOD"}, {"result", "EQUAL"}, {"mod_revision", revision}});
  json::array groups;
  for (size_t next = 0; next < transaction.writes.size();) {
    json::array group;
    for (; next < transaction.writes.size() && group.size() < kWritesInGroup; ++next) {
      const auto& [key, value, lease] = transaction.writes[next];
      json::object write{{"key", encoded(key)}};
      if (value) write["value"] = codec::to_base64(*value);
      if (lease != 0) write["lease"] = std::to_string(lease);
      group.push_back(json::object{{value ? "request_put" : "request_delete_range", std::move(write)}});
    }
    groups.push_back(json::object{{"request_txn", json::object{{"success", std::move(group)}}}});
  }
  const json::object reply = call("/v3/kv/txn", {{"compare", conditions}, {"success", groups}}, false);
  if (!codec::field_or(reply, "succeeded", false)) return std::nullopt;
  return number_at(reply.at("header"), "revision");
}

int64_t Etcd::grant_lease(double seconds) {
  return number_at(call("/v3/lease/grant", {{"TTL", std::llround(seconds)}}), "ID");
}

bool Etcd::renew_lease(int64_t lease) {
  return number_at(call("/v3/lease/keepalive", {{"ID", std::to_string(lease)}}).at("result"), "TTL") > 0;
}

void Etcd::watch_all(int64_t after, const web::Check& check,
                     const std::function<void(std::vector<Pair>)>& take) try {
  json::object wish = range_of("");
  wish["start_revision"] = after + 1;
  wish["prev_kv"] = true;
  wish["progress_notify"] = true;
  const std::string body = json::serialize(json::object{{"create_request", wish}});
  web::Request request = request_to(settings_.etcd[current_ % settings_.etcd.size()], "/v3/watch", body);
  request.stall_seconds = kEtcdWatchSeconds;
  request.check = [&check, own = request.check] {
    own();
    check();
  };
  web::Response response = client_.send(std::move(request));

  const auto take_line = [&](std::string_view line) {
    const json::object result = parse_reply(line).at("result").as_object();
    if (codec::field_or(result, "canceled", false))
      throw Error(Code::unavailable, "etcd has ended the watch");
    std::vector<Pair> changes;
    for (const json::value& event : array_at(result, "events")) {
      Pair pair = pair_of(event.at("kv"));
      pair.is_deleted = codec::field_or<std::string>(event.as_object(), "type", {}) == "DELETE";
      if (pair.is_deleted) pair.value = bytes_at(event.at("prev_kv"), "value");
      if (!changes.empty() && changes.back().modified != pair.modified) take(std::exchange(changes, {}));
      changes.push_back(std::move(pair));
    }
    if (!changes.empty()) take(std::move(changes));
  };
  std::string line;
  std::string buffer(64 * kKiB, '\0');
  while (const size_t count = response.read(buffer)) {
    const std::vector<std::string_view> pieces = split({buffer.data(), count}, '\n');
    for (const std::string_view piece : std::span(pieces).first(pieces.size() - 1))
      take_line(std::exchange(line, {}).append(piece));
    line += pieces.back();
  }
  throw Error(Code::unavailable, "etcd has ended the watch");
} catch (const web::TransportError& error) {
  throw failure_of(error);
}

}  // namespace dsec::cluster
