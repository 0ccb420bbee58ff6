#include "store/s3_bulk.h"

#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <pugixml.hpp>
#include <sstream>

#include "base/text.h"
#include "base/units.h"
#include "store/parallel.h"

namespace dsec::store {
namespace {

constexpr uint64_t kPartBytes = 16 * kMiB;
constexpr uint64_t kMostParts = 10'000;
constexpr size_t kPartsAtOnce = 4;

Error nonsense(const std::string& what) { return {Code::store_unavailable, "its answer lacks " + what}; }

pugi::xml_document ask(const S3Bucket& bucket, const S3Call& call, const char* root) {
  const std::string text = bucket.send(call).value_or(S3Answer()).body;
  pugi::xml_document document;
  if (!document.load_buffer(text.data(), text.size()) || !document.child(root)) throw nonsense(root);
  return document;
}

int64_t parse_time(const char* text) {
  std::tm parts{};
  if (::strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) throw nonsense("a time");
  return ::timegm(&parts);
}

// Follows a listing to its end. `markers` has the query's name for each element that says where to go on.
void each_page(const S3Bucket& bucket, S3Call call, const char* root,
               const std::map<std::string, std::string>& markers,
               const std::function<void(pugi::xml_node)>& take) {
  while (true) {
    const pugi::xml_document document = ask(bucket, call, root);
    const pugi::xml_node page = document.child(root);
    take(page);
    if (!page.child("IsTruncated").text().as_bool()) return;
    const auto asked = call.query;
    for (const auto& [name, element] : markers) {
      if (const std::string marker = page.child_value(element.c_str()); !marker.empty())
        call.query[name] = marker;
    }
    if (call.query == asked) throw nonsense("the place of the next page");
  }
}

// Empty for a key that is not one of ours, such as a console's stand-in for a folder.
std::string key_of(const S3Bucket& bucket, pugi::xml_node item) {
  const std::string_view key = item.child_value("Key");
  if (!key.starts_with(bucket.prefix())) return {};
  const auto is_odd = [](std::string_view part) { return part.empty() || part.starts_with('.'); };
  const std::string_view below = key.substr(bucket.prefix().size());
  return std::string(std::ranges::any_of(split(below, '/'), is_odd) ? "" : below);
}

std::string list_of_parts(const std::vector<std::string>& etags) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("CompleteMultipartUpload");
  for (size_t index = 0; index < etags.size(); ++index) {
    pugi::xml_node part = root.append_child("Part");
    part.append_child("PartNumber").text() = index + 1;
    part.append_child("ETag").text() = etags[index].c_str();
  }
  std::ostringstream text;
  document.save(text, "", pugi::format_raw);
  return text.str();
}

void upload_in_parts(const S3Bucket& bucket, const std::string& key, int file, uint64_t size) {
  const std::string id =
      ask(bucket, {.method = "POST", .key = key, .query = {{"uploads", ""}}}, "InitiateMultipartUploadResult")
          .document_element()
          .child_value("UploadId");
  if (id.empty()) throw nonsense("an upload's id");
  const auto dropped = [&] { return Error(Code::store_unavailable, "it dropped the upload of " + key); };
  const uint64_t part_bytes = std::max(kPartBytes, size / kMostParts + 1);
  std::vector<std::string> etags((size + part_bytes - 1) / part_bytes);
  in_parallel(etags.size(), kPartsAtOnce, [&](size_t index) {
    const uint64_t at = index * part_bytes;
    const auto answer = bucket.send({.method = "PUT",
                                     .key = key,
                                     .query = {{"partNumber", std::to_string(index + 1)}, {"uploadId", id}},
                                     .body = web::FileRange{file, at, std::min(part_bytes, size - at)}});
    if (!answer) throw dropped();
    etags[index] = answer->etag;
  });
  const std::string parts = list_of_parts(etags);
  if (bucket.send({.method = "POST", .key = key, .query = {{"uploadId", id}}, .body = parts})) return;
  // An earlier try may have completed it, and its answer been lost.
  if (bucket.send({.method = "HEAD", .key = key}).value_or(S3Answer()).length != size) throw dropped();
}

}  // namespace

std::vector<Listed> list_objects(const S3Bucket& bucket, const std::string& directory) {
  std::vector<Listed> found;
  each_page(bucket, {.query = {{"list-type", "2"}, {"prefix", bucket.prefix() + directory + "/"}}},
            "ListBucketResult", {{"continuation-token", "NextContinuationToken"}}, [&](pugi::xml_node page) {
              for (const pugi::xml_node item : page.children("Contents")) {
                if (std::string key = key_of(bucket, item); !key.empty()) {
                  found.push_back({std::move(key), item.child("Size").text().as_ullong(),
                                   parse_time(item.child_value("LastModified"))});
                }
              }
            });
  std::ranges::sort(found, {}, &Listed::key);
  return found;
}

// After a failure the store is most likely away, so the parts are left to a collector.
void upload_file(const S3Bucket& bucket, const std::string& key, int file) {
  struct stat status{};
  check(::fstat(file, &status), "examine a file to send");
  const uint64_t size = status.st_size;
  if (size > kPartBytes) return upload_in_parts(bucket, key, file, size);
  if (!bucket.send({.method = "PUT", .key = key, .body = web::FileRange{file, 0, size}}))
    throw nonsense("success");
}

std::vector<Upload> list_uploads(const S3Bucket& bucket, const std::string& directory) {
  std::vector<Upload> found;
  each_page(bucket, {.query = {{"prefix", bucket.prefix() + directory + "/"}, {"uploads", ""}}},
            "ListMultipartUploadsResult",
            {{"key-marker", "NextKeyMarker"}, {"upload-id-marker", "NextUploadIdMarker"}},
            [&](pugi::xml_node page) {
              for (const pugi::xml_node item : page.children("Upload")) {
                std::string key = key_of(bucket, item);
                if (key.starts_with(directory + "/"))
                  found.push_back({std::move(key), item.child_value("UploadId")});
              }
            });
  return found;
}

}  // namespace dsec::store
