#include "rollout/result_store.h"

#include <algorithm>
#include <filesystem>

namespace dsec::rollout {
namespace {

using store::Listed;
using store::Objects;

class WithEarlierResults : public Objects {
 public:
  WithEarlierResults(std::shared_ptr<Objects> shared, std::shared_ptr<Objects> earlier)
      : shared_(std::move(shared)), earlier_(std::move(earlier)) {}

  std::optional<std::string> get(const std::string& key, uint64_t most_bytes) override {
    return holder_of(key).get(key, most_bytes);
  }
  std::optional<std::string> get_range(const std::string& key, uint64_t at, uint64_t size) override {
    return holder_of(key).get_range(key, at, size);
  }
  std::optional<Listed> stat(const std::string& key) override { return holder_of(key).stat(key); }

  void put(const std::string& key, std::string_view contents) override {
    shared_->put(key, contents);
    earlier_->remove(key);
  }
  void put_file(const std::string& key, int file) override {
    shared_->put_file(key, file);
    earlier_->remove(key);
  }
  void remove(const std::string& key) override {
    shared_->remove(key);
    earlier_->remove(key);
  }

  std::vector<Listed> list(const std::string& directory) override {
    std::vector<Listed> all;
    std::ranges::set_union(earlier_->list(directory), shared_->list(directory), std::back_inserter(all), {},
                           &Listed::key, &Listed::key);
    return all;
  }

  double patience() const override { return shared_->patience(); }

 private:
  Objects& holder_of(const std::string& key) { return earlier_->stat(key) ? *earlier_ : *shared_; }

  std::shared_ptr<Objects> shared_;
  std::shared_ptr<Objects> earlier_;
};

}  // namespace

std::shared_ptr<Objects> open_results(const store::Settings& shared, const std::string& data_dir) {
  const store::Settings own{.url = data_dir + "/results"};
  if (shared.url.empty()) return store::open_objects(own);
  if (!std::filesystem::exists(own.url + "/results")) return store::open_objects(shared);
  return std::make_shared<WithEarlierResults>(store::open_objects(shared), store::open_objects(own));
}

}  // namespace dsec::rollout
