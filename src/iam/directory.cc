#include "iam/directory.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace dsec::iam {
namespace {

constexpr size_t kMostGivers = 256;

std::string top_of(const std::string& path) { return path.substr(0, path.find('/')); }

// The principals through whom rights on one place may have come. Two can have given to each other, so rights
// are grown from nothing until they settle: then no ring keeps alive what its source has lost.
class GiversGraph {
 public:
  GiversGraph(const Table<Grant>& grants, const Place& place) : grants_(grants), place_(place) {}

  Rights common_rights(const std::vector<std::string>& principals) {
    const Gift wanted = gift_from(principals, kAllRights);
    for (size_t next = 0; next < std::min(holders_.size(), kMostGivers); ++next) find_gifts(next);
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (auto holder = holders_.rbegin(); holder != holders_.rend(); ++holder) {
        const Rights before = holder->rights;
        for (const Gift& gift : holder->gifts) holder->rights = holder->rights | worth_of(gift);
        has_grown = has_grown || holder->rights != before;
      }
    }
    return worth_of(wanted);
  }

 private:
  struct Gift {
    Rights rights;
    std::vector<size_t> givers;
  };
  struct Holder {
    std::string_view id;
    Rights rights;
    std::vector<Gift> gifts;
  };

  Gift gift_from(const std::vector<std::string>& givers, Rights rights) {
    Gift gift{rights};
    for (const std::string& id : givers) {
      const auto [place, is_new] = numbers_.try_emplace(id, holders_.size());
      if (is_new) holders_.push_back({id});
      gift.givers.push_back(place->second);
    }
    return gift;
  }

  void find_gifts(size_t number) {
    const std::string id(holders_[number].id);
    if (!is_within(place_.project, home_of(id))) return;
    if (is_manager(id)) {
      holders_[number].rights = kAllRights;
      return;
    }
    for (const std::string& project : lineage_of(place_.project)) {
      for (const Grant* const grant : grants_.in(project, id + ' ')) {
        Gift gift = gift_from(grant->giver.principals, grant->scope.at(place_));
        holders_[number].gifts.push_back(std::move(gift));
      }
    }
  }

  Rights worth_of(const Gift& gift) const {
    Rights rights = gift.rights;
    for (const size_t giver : gift.givers) rights = rights & holders_[giver].rights;
    return rights;
  }

  const Table<Grant>& grants_;
  const Place& place_;
  std::vector<Holder> holders_;
  std::unordered_map<std::string_view, size_t> numbers_;
};

}  // namespace

template <typename Kind>
void Directory::put(const Kind& record) {
  erase(record);
  const Kind& kept = std::get<Table<Kind>>(tables_).put(record);
  if constexpr (std::is_same_v<Kind, Token>) tokens_by_id_[kept.id] = tokens_by_hash_[kept.hash] = &kept;
  ++counts_[top_of(kept.project())];
  ++count_;
}
template void Directory::put(const Project&);

template <typename Kind>
void Directory::erase(const Kind& record) {
  const Kind* const old = all<Kind>().find(record.project(), record.key());
  if (old == nullptr) return;
  if constexpr (std::is_same_v<Kind, Token>) {
    tokens_by_id_.erase(old->id);
    tokens_by_hash_.erase(old->hash);
  }
  if (const std::string top = top_of(record.project()); --counts_[top] == 0) counts_.erase(top);
  --count_;
  std::get<Table<Kind>>(tables_).erase(record);
}

void Directory::apply(const Change& change) {
  for (const Record& record : change.removed) std::visit([this](const auto& each) { erase(each); }, record);
  for (const Record& record : change.put) std::visit([this](const auto& each) { put(each); }, record);
}

void Directory::require_room(const Change& change) const {
  size_t added = 0;
  const auto require = [&]<typename Kind>(const Kind& record) {
    if (all<Kind>().find(record.project(), record.key()) != nullptr) return;
    const std::string top = top_of(record.project());
    const auto count = counts_.find(top);
    const bool is_node_full = count_ + ++added > kMostRecords;
    if (!is_node_full && (count == counts_.end() || count->second + added <= kMostRecordsInProject)) return;
    throw Error(Code::limit_exceeded,
                fmt::format("{} holds at most {} projects, principals, grants, shares and tokens together",
                            is_node_full ? "a node" : "the project " + quote(shown(top)),
                            is_node_full ? kMostRecords : kMostRecordsInProject));
  };
  for (const Record& record : change.put) std::visit(require, record);
}

const Project& Directory::project(const std::string& path) const {
  if (const Project* const found = all<Project>().find(path)) return *found;
  throw Error(Code::not_found, "there is no project " + quote(path));
}

const Principal& Directory::principal(const std::string& id) const {
  if (const Principal* const found = all<Principal>().find(home_of(id), id)) return *found;
  throw Error(Code::not_found, "there is no principal " + quote(id));
}

const Token* Directory::token(const std::string& id) const {
  const auto found = tokens_by_id_.find(id);
  return found == tokens_by_id_.end() ? nullptr : found->second;
}

const Token* Directory::token_with_hash(const std::string& hash) const {
  const auto found = tokens_by_hash_.find(hash);
  return found == tokens_by_hash_.end() ? nullptr : found->second;
}

std::vector<const Token*> Directory::ancestry_of(const std::string& token) const {
  std::vector<const Token*> ancestry{this->token(token)};
  while (ancestry.back() != nullptr && !ancestry.back()->maker.empty())
    ancestry.push_back(this->token(ancestry.back()->maker));
  if (ancestry.back() == nullptr) ancestry.clear();
  return ancestry;
}

Rights Directory::common_rights(const std::vector<std::string>& principals, const Place& place) const {
  return GiversGraph(all<Grant>(), place).common_rights(principals);
}

Rights Directory::rights_in_force(const Grant& grant) const {
  return grant.scope.rights & common_rights(grant.giver.principals, {grant.project(), grant.scope.job});
}

Amounts Directory::quota_of(const Owner& owner) const {
  Amounts quota = kNoQuota;
  for (const std::string& path : lineage_of(owner.project)) {
    if (const Project* const found = all<Project>().find(path)) quota = least_of(quota, found->quota);
  }
  for (const std::string& id : owner.principals) {
    if (const Principal* const found = all<Principal>().find(home_of(id), id))
      quota = least_of(quota, found->quota);
  }
  return quota;
}

bool Directory::is_in_force(const Share& share) const {
  return common_rights(share.giver.principals, {share.owner}).has(Right::image_share);
}

bool Directory::is_shared(const std::string& owner, const std::string& image,
                          const std::string& viewer) const {
  for (const std::string& to : lineage_of(viewer)) {
    for (const std::string& name : {image, std::string(kEveryImage)}) {
      const Share* const share = all<Share>().find(owner, Share{.image = name, .to = to}.key());
      if (share != nullptr && is_in_force(*share)) return true;
    }
  }
  return false;
}

bool Directory::shares_anything(const std::string& owner, const std::string& viewer) const {
  return std::ranges::any_of(lineage_of(viewer), [&](const std::string& to) {
    return !all<Share>().in(owner, to + ' ', 1).empty();
  });
}

}  // namespace dsec::iam
