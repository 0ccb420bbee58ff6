#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/objects.h"
#include "web/client.h"

namespace dsec::store {

struct S3Call {
  std::string method = "GET";
  std::string key;  // Below the prefix. Empty for the bucket itself.
  std::map<std::string, std::string> query;
  std::vector<web::Header> headers;
  std::variant<std::string_view, web::FileRange> body;
  uint64_t most_bytes = uint64_t{16} << 20;  // Of the answer.
};

struct S3Answer {
  int status = 0;
  std::string body;
  std::string etag;
  uint64_t length = 0;
  int64_t modified_at = 0;
};

// Signs and sends calls, and tries them again. Safe across threads.
class S3Bucket {
 public:
  explicit S3Bucket(const Settings& settings);

  const std::string& prefix() const { return prefix_; }  // Empty, or with a slash at its end.
  const std::string& root_url() const { return root_url_; }
  double patience() const { return settings_.patience; }

  // Null if the key or the upload doesn't exist. A range past the object's end gives no bytes.
  std::optional<S3Answer> send(const S3Call& call) const;

 private:
  web::Request request_for(const S3Call& call, const std::string& body_hash) const;
  std::optional<S3Answer> read_answer(const S3Call& call, web::Response& response) const;

  Settings settings_;
  std::string prefix_;
  std::string root_url_;
  web::Client client_{Code::store_unavailable};
};

}  // namespace dsec::store
