#include "oci/download.h"

#include <algorithm>

#include "base/text.h"

namespace dsec::oci {
namespace {

// A server that ignores Range starts over.
uint64_t start_of(const web::Response& response) {
  if (response.status() != 206) return 0;
  const std::string range = response.header("Content-Range").value_or("");
  const size_t digits = std::min(range.find_first_of("0123456789"), range.size());
  return parse_number<uint64_t>(range.substr(digits, range.find('-') - digits)).value_or(UINT64_MAX);
}

}  // namespace

size_t Download::read(std::span<char> buffer) {
  size_t count = 0;
  try {
    if (response_) count = response_->read(buffer);
  } catch (const web::TransportError&) {  // NOLINT(bugprone-empty-catch): the next request tells more.
  }
  if (count == 0) {
    response_.reset();
    if (at_ >= blob_.size) return 0;
    repositories_.attempt(skipped_mirrors_,
                          [&](Repository& repository) { count = resume(repository, buffer); });
  }
  at_ += count;
  return count;
}

// Succeeds only with a new byte, or with word that there is none. So patience is spent only without headway.
size_t Download::resume(Repository& repository, std::span<char> buffer) {
  std::vector<web::Header> headers;
  if (at_ > 0) headers.push_back({"Range", "bytes=" + std::to_string(at_) + "-"});
  web::Response response =
      repository.send("GET", (blob_.is_manifest ? "manifests/" : "blobs/") + blob_.digest, headers);
  if (response.status() == 416) return 0;
  uint64_t position = start_of(response);
  if (position > at_)
    throw Error(Code::registry_unavailable, repository.registry() + " answered with the wrong range");
  for (;;) {
    const bool is_new = position == at_;
    const size_t count =
        response.read(is_new ? buffer : buffer.first(std::min<uint64_t>(buffer.size(), at_ - position)));
    if (count == 0) break;
    position += count;
    if (!is_new) continue;
    response_ = std::move(response);
    return count;
  }
  // An answer with no length ends as its connection does, whole or not.
  if (response.status() == 200 && (response.header("Content-Length") || response.header("Transfer-Encoding")))
    return 0;
  throw Busy(repository.registry() + " ended its answer early");
}

}  // namespace dsec::oci
