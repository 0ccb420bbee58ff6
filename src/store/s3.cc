#include <chrono>
#include <mutex>

#include "store/kinds.h"
#include "store/marker.h"
#include "store/s3_bulk.h"

namespace dsec::store {
namespace {

class S3 : public Objects {
 public:
  explicit S3(const Settings& settings) : url_(settings.url), bucket_(settings), marker_(settings) {}

  std::optional<std::string> get(const std::string& key, uint64_t most_bytes) override {
    return about(key, [&]() -> std::optional<std::string> {
      std::optional<S3Answer> answer = read({.key = key, .most_bytes = most_bytes});
      if (!answer) return std::nullopt;
      return std::move(answer->body);
    });
  }

  std::optional<std::string> get_range(const std::string& key, uint64_t at, uint64_t size) override {
    return about(key, [&]() -> std::optional<std::string> {
      const uint64_t asked = std::max<uint64_t>(size, 1);  // No range is empty.
      const std::string range = "bytes=" + std::to_string(at) + "-" + std::to_string(at + asked - 1);
      std::optional<S3Answer> answer = read({.key = key, .headers = {{"Range", range}}, .most_bytes = asked});
      if (!answer) return std::nullopt;
      if (answer->status != 206) answer->body.erase(0, at);
      if (size == 0) answer->body.clear();
      return std::move(answer->body);
    });
  }

  std::optional<Listed> stat(const std::string& key) override {
    return about(key, [&]() -> std::optional<Listed> {
      const std::optional<S3Answer> answer = read({.method = "HEAD", .key = key});
      if (!answer) return std::nullopt;
      return Listed{key, answer->length, answer->modified_at};
    });
  }

  std::vector<Listed> list(const std::string& directory) override {
    const std::string key = directory.substr(0, directory.find_last_not_of('/') + 1);
    return about(key, [&] {
      if (marker_.is_due()) is_made();
      return list_objects(bucket_, key);
    });
  }

  void put(const std::string& key, std::string_view contents) override {
    about(key, [&] {
      make();
      write(key, contents);
    });
  }

  void put_file(const std::string& key, int file) override {
    about(key, [&] {
      make();
      upload_file(bucket_, key, file);
    });
  }

  void remove(const std::string& key) override {
    about(key, [&] {
      if (!marker_.is_due() || is_made()) bucket_.send({.method = "DELETE", .key = key});
    });
  }

  std::vector<Upload> uploads() override {
    return about("packs", [&] { return list_uploads(bucket_, "packs"); });
  }

  void drop(const Upload& upload) override {
    about(upload.key,
          [&] { bucket_.send({.method = "DELETE", .key = upload.key, .query = {{"uploadId", upload.id}}}); });
  }

  double patience() const override { return bucket_.patience(); }

 private:
  template <typename Work>
  std::invoke_result_t<Work> about(const std::string& key, Work work) {
    check_key(key);
    try {
      return work();
    } catch (const Error& error) {
      throw error.within("the store " + url_);
    }
  }

  bool is_made() {
    return marker_.accept([&]() -> std::optional<std::string> {
      const std::optional<S3Answer> answer =
          bucket_.send({.key = Marker::kKey, .most_bytes = Marker::kMostBytes});
      if (!answer) return std::nullopt;
      return answer->body;
    });
  }

  // The marker comes first when it is due, since the answer to a HEAD has no body to say why it failed.
  std::optional<S3Answer> read(const S3Call& call) {
    const bool is_due = marker_.is_due();
    if (is_due) is_made();
    std::optional<S3Answer> answer = bucket_.send(call);
    if (!answer && !is_due) is_made();
    return answer;
  }

  void write(const std::string& key, std::string_view contents) {
    if (!bucket_.send({.method = "PUT", .key = key, .body = contents})) {
      throw Error(Code::store_unavailable, "it did not take " + key);
    }
  }

  void make() {
    if (!marker_.is_due() || is_made()) return;
    // Servers take writes to one key slowly, in turn: SeaweedFS one in two seconds.
    const std::unique_lock lock(making_, std::chrono::duration<double>(patience()));
    if (!marker_.is_due()) return;
    write(Marker::kKey, Marker::kContents);
    is_made();
  }

  std::string url_;
  S3Bucket bucket_;
  Marker marker_;
  std::timed_mutex making_;
};

}  // namespace

std::shared_ptr<Objects> open_s3(const Settings& settings) { return std::make_shared<S3>(settings); }

}  // namespace dsec::store
