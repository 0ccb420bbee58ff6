#include "store/s3_bucket.h"

#include <unistd.h>

#include <algorithm>
#include <pugixml.hpp>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "digest/sha256.h"
#include "store/aws_profile.h"
#include "store/kinds.h"
#include "store/marker.h"
#include "web/backoff.h"

namespace dsec::store {
namespace {

using Kind = web::TransportError::Kind;

constexpr double kShortestWait = 0.25;
constexpr int kTriesOfASlowTransfer = 3;

// Signed with the request, so that the server refuses a body that was spoiled on its way.
std::string hash_of(const S3Call& call) {
  const auto* range = std::get_if<web::FileRange>(&call.body);
  if (range == nullptr) return sha256_hex(std::get<std::string_view>(call.body));
  Sha256 hash;
  std::string buffer(256 * kKiB, '\0');
  for (uint64_t done = 0; done < range->size;) {
    const size_t count =
        check(::pread(range->file, buffer.data(), std::min<uint64_t>(buffer.size(), range->size - done),
                      range->at + done),
              "read a file to send");
    if (count == 0) throw Error(Code::internal, "a file to send has shrunk");
    hash.add({buffer.data(), count});
    done += count;
  }
  return to_hex(hash.finish());
}

std::string root_url_of(const Settings& settings, const std::string& bucket) {
  if (!settings.endpoint.empty())
    return settings.endpoint + (settings.endpoint.ends_with('/') ? "" : "/") + bucket;
  const std::string host =
      "s3." + settings.region + ".amazonaws.com" + (settings.region.starts_with("cn-") ? ".cn" : "");
  // Amazon's certificate covers one label before its own name.
  const bool is_label =
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  return is_label ? "https://" + bucket + "." + host : "https://" + host + "/" + bucket;
}

std::string advice_on(const web::Response& response, const Settings& settings) {
  const auto region = response.header("x-amz-bucket-region");
  if (region && *region != settings.region) return "; the bucket is in the region " + quote(*region);
  if (response.status() != 401 && response.status() != 403) return {};
  const AwsKey key = find_aws_key();
  return (key.id.empty() ? "; there is no key in AWS_ACCESS_KEY_ID or " : "; the key is from ") + key.source;
}

}  // namespace

S3Bucket::S3Bucket(const Settings& settings) : settings_(with_aws_defaults(settings)) {
  const std::string place = settings.url.substr(std::string_view("s3://").size()) + "/";
  prefix_ = place.substr(place.find('/') + 1);
  root_url_ = root_url_of(settings_, place.substr(0, place.find('/')));
}

web::Request S3Bucket::request_for(const S3Call& call, const std::string& body_hash) const {
  web::Request request{.method = call.method, .url = root_url_, .headers = call.headers, .body = call.body};
  const std::string path = call.key.empty() ? "" : prefix_ + call.key;
  for (const std::string_view part : split(path, '/')) request.url += "/" + web::percent_encode(part);
  char separator = '?';
  for (const auto& [name, value] : call.query) {
    request.url += std::exchange(separator, '&') + name + "=" + web::percent_encode(value);
  }
  request.ca_file = aws_ca_file();
  if (const AwsKey key = find_aws_key(); !key.id.empty()) {
    request.signing = {settings_.region, key.id, key.secret};
    request.headers.push_back({"x-amz-content-sha256", body_hash});
    if (!key.session_token.empty()) request.headers.push_back({"x-amz-security-token", key.session_token});
  }
  return request;
}

std::optional<S3Answer> S3Bucket::read_answer(const S3Call& call, web::Response& response) const {
  const int status = response.status();
  S3Answer answer{
      .status = status,
      .etag = response.header("ETag").value_or(""),
      .length = parse_number<uint64_t>(response.header("Content-Length").value_or("")).value_or(0),
      .modified_at = web::parse_http_date(response.header("Last-Modified").value_or("")).value_or(0)};
  try {
    answer.body = response.text(status < 300 ? call.most_bytes : kMiB);
  } catch (const Error& error) {
    if (error.code() != Code::limit_exceeded) throw;
    if (status < 300) throw too_large(call.key, call.most_bytes);
  }
  // The completion of an upload says 200 at once, and only then whether it failed.
  if (status < 300 && call.method != "POST") return answer;
  pugi::xml_document document;
  document.load_buffer(answer.body.data(), answer.body.size());
  const pugi::xml_node failure = document.child("Error");
  if (status < 300 && !failure && !document.first_child().empty()) return answer;
  if (status == 416) return S3Answer{.status = 206};

  const std::string code = failure.child_value("Code");
  if (status == 404 && (code == "NoSuchKey" || code == "NoSuchUpload" || call.method == "HEAD"))
    return std::nullopt;
  const std::string message =
      "it answered " + std::to_string(status) +
      (code.empty() ? "" : " " + quote(code) + ", " + quote(failure.child_value("Message"))) +
      advice_on(response, settings_);
  if (status < 300 || web::is_transient(status) || code == "RequestTimeout" || code == "OperationAborted" ||
      code == "XAmzContentSHA256Mismatch") {
    throw Transient(message);
  }
  throw Error(Code::store_unavailable, message);
}

std::optional<S3Answer> S3Bucket::send(const S3Call& call) const {
  const std::string body_hash = hash_of(call);
  web::Backoff backoff(settings_.patience);
  for (int tries = 1;; ++tries) {
    std::optional<double> retry_after;
    try {
      web::Request request = request_for(call, body_hash);
      // One dead connection must not use up all the time.
      const double left = std::max(backoff.seconds_left(), kShortestWait);
      request.stall_seconds = call.method == "GET" && !call.key.empty()
                                  ? std::min(left, std::max(settings_.patience / 3, 5.0))
                                  : left;
      request.connect_seconds = std::min(request.connect_seconds, left);
      web::Response response = client_.send(std::move(request));
      retry_after = response.retry_after();
      return read_answer(call, response);
    } catch (const web::TransportError& error) {
      // A transfer that was cut has made headway, however long it took.
      if (error.kind() == Kind::broken && tries < kTriesOfASlowTransfer) backoff.restart();
      if (error.kind() == Kind::certificate || !backoff.pause()) throw;
    } catch (const Transient&) {
      if (!backoff.pause(retry_after)) throw;
    }
  }
}

}  // namespace dsec::store
