#include "rollout/results.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/units.h"
#include "codec/json.h"
#include "digest/sha256.h"
#include "store/parallel.h"

namespace dsec::rollout {
namespace {

using async::Task;

constexpr int kResultFormat = 1;
constexpr uint64_t kMostResultBytes = 64 * kMiB;
constexpr uint64_t kPageBytes = 8 * kMiB;
constexpr uint64_t kRangeBytes = 4 * kMiB;
constexpr size_t kRemovalsAtOnce = 8;

// A result is written after its trajectory and removed before it, so none is ever without.
constexpr std::array kDirectories{"results", "trajectories"};

// One that is damaged must not hide the others.
std::optional<boost::json::object> parse_result(const std::string& key, const std::string& text) {
  boost::system::error_code ignored;
  boost::json::value value = boost::json::parse(text, ignored, {}, codec::kDeepJson);
  boost::json::object* const object = value.if_object();
  if (object == nullptr) {
    spdlog::warn("passing over the result {} in the store, which is damaged", key);
    return std::nullopt;
  }
  if (codec::field_or(*object, "format", 0) > kResultFormat)
    throw Error(Code::unreadable_data, key + " in the store is of a later format; use a newer dsec");
  object->erase("format");
  return std::move(*object);
}

}  // namespace

std::string Results::tag_of(const std::string& rollouts_name) {
  return sha256_hex(rollouts_name).substr(0, 32);
}

std::string Results::directory_of(const char* kind, const std::string& project) {
  return fmt::format("{}/{}", kind, tag_of(project));
}

std::string Results::directory_of(const char* kind, const JobName& job) {
  return directory_of(kind, job.project) + '/' + tag_of(job.job);
}

Task<> Results::put(const JobName& job, const std::string& tag, boost::json::object result, int trajectory) {
  result["format"] = kResultFormat;
  co_await writes_.run([&] {
    objects_->put_file(directory_of("trajectories", job) + '/' + tag, trajectory);
    objects_->put(directory_of("results", job) + '/' + tag, boost::json::serialize(result));
  });
}

Task<> Results::remove(const JobName& job, const std::vector<std::string>& tags) {
  co_await writes_.run([&] {
    store::in_parallel(tags.size(), kRemovalsAtOnce, [&](size_t index) {
      for (const char* const kind : kDirectories)
        objects_->remove(directory_of(kind, job) + '/' + tags[index]);
    });
  });
}

Task<std::vector<std::string>> Results::tags(const JobName& job) {
  std::vector<store::Listed> listed;
  co_await reads_.run([&] { listed = objects_->list(directory_of("results", job)); });
  std::ranges::stable_sort(listed, {}, &store::Listed::written_at);
  std::vector<std::string> found(listed.size());
  std::ranges::transform(listed, found.begin(),
                         [](const store::Listed& each) { return each.key.substr(each.key.rfind('/') + 1); });
  co_return found;
}

Task<std::vector<std::optional<boost::json::object>>> Results::get(const JobName& job,
                                                                   const std::vector<std::string>& tags) {
  std::vector<std::optional<boost::json::object>> found;
  co_await reads_.run([&] {
    for (uint64_t bytes = 0; found.size() < tags.size() && bytes < kPageBytes;) {
      const std::string key = directory_of("results", job) + '/' + tags[found.size()];
      const std::optional<std::string> text = objects_->get(key, kMostResultBytes);
      found.push_back(text ? parse_result(key, *text) : std::nullopt);
      bytes += text ? text->size() : 0;
    }
  });
  co_return found;
}

Task<bool> Results::send_trajectory(const JobName& job, const std::string& tag, async::Output& output) {
  const std::string key = directory_of("trajectories", job) + '/' + tag;
  for (uint64_t at = 0;; at += kRangeBytes) {
    std::optional<std::string> piece;
    co_await reads_.run([&] { piece = objects_->get_range(key, at, kRangeBytes); });
    if (!piece) co_return false;
    if (!piece->empty()) co_await output.write(*piece);
    if (piece->size() < kRangeBytes) co_return true;
  }
}

Task<size_t> Results::count_in(const std::string& project) {
  size_t count = 0;
  co_await reads_.run([&] { count = objects_->list(directory_of("results", project)).size(); });
  co_return count;
}

Task<> Results::remove_all_in(const std::string& project) {
  co_await writes_.run([&] {
    for (const char* const kind : {kBacklog, kDirectories[0], kDirectories[1]}) {
      const std::vector<store::Listed> listed = objects_->list(directory_of(kind, project));
      store::in_parallel(listed.size(), kRemovalsAtOnce,
                         [&](size_t index) { objects_->remove(listed[index].key); });
    }
  });
}

}  // namespace dsec::rollout
