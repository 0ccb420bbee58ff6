#pragma once

#include <map>
#include <string>
#include <vector>

namespace dsec::iam {

// The records of one kind, in the order of their projects and keys. One stays in place until it is erased.
template <typename Kind>
class Table {
 public:
  using Found = std::vector<const Kind*>;

  const Kind* find(const std::string& project, const std::string& key = {}) const {
    const auto found = records_.find(project + ' ' + key);
    return found == records_.end() ? nullptr : &found->second;
  }

  // Those whose keys begin so.
  Found in(const std::string& project, const std::string& beginning = {}, size_t most = SIZE_MAX) const {
    Found found;
    collect(project + ' ' + beginning, most, found);
    return found;
  }

  // And in the projects under it.
  Found within(const std::string& project) const {
    Found found;
    if (!project.empty()) collect(project + ' ', SIZE_MAX, found);
    collect(project.empty() ? "" : project + '/', SIZE_MAX, found);
    return found;
  }

  const Kind& put(const Kind& record) { return records_[record.project() + ' ' + record.key()] = record; }
  void erase(const Kind& record) { records_.erase(record.project() + ' ' + record.key()); }

 private:
  void collect(const std::string& prefix, size_t most, Found& found) const {
    for (auto at = records_.lower_bound(prefix);
         at != records_.end() && at->first.starts_with(prefix) && found.size() < most; ++at)
      found.push_back(&at->second);
  }

  std::map<std::string, Kind> records_;
};

}  // namespace dsec::iam
