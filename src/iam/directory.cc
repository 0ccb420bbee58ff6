#include "iam/directory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace dsec::iam {
namespace {

constexpr size_t kMostGrantsFollowed = 512;
constexpr size_t kMostAnswers = 1 << 16;

bool has_ended(const Directory& directory, const Chain& giver) {
  return !giver.tokens.empty() && directory.life_of(giver.tokens.front()).state != TokenState::active;
}

// The principals through whom rights on one place may have come. Two can have given to each other, so rights
// are grown from nothing until they settle: then no ring keeps alive what its source has lost.
class GiversGraph {
 public:
  GiversGraph(const Directory& directory, const Place& place) : directory_(directory), place_(place) {}

  Rights common_rights(const std::vector<std::string>& principals) {
    const Gift wanted = gift_from(principals, kAllRights);
    for (size_t next = 0; next < holders_.size(); ++next) find_gifts(next);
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
      for (const Grant* const grant :
           directory_.all<Grant>().in(project, id + ' ', kMostGrantsFollowed - followed_)) {
        ++followed_;
        const Rights rights = grant->scope.at(place_);
        if (rights.empty() || has_ended(directory_, grant->giver)) continue;
        Gift gift = gift_from(grant->giver.principals, rights);
        holders_[number].gifts.push_back(std::move(gift));
      }
    }
  }

  Rights worth_of(const Gift& gift) const {
    Rights rights = gift.rights;
    for (const size_t giver : gift.givers) rights = rights & holders_[giver].rights;
    return rights;
  }

  const Directory& directory_;
  const Place& place_;
  size_t followed_ = 0;
  std::vector<Holder> holders_;
  std::unordered_map<std::string_view, size_t> numbers_;
};

}  // namespace

template <typename Kind>
void Directory::put(const Kind& record) {
  erase(record);
  const Kind& kept = std::get<Table<Kind>>(tables_).put(record);
  if constexpr (std::is_same_v<Kind, Token>) {
    tokens_by_id_[kept.id] = tokens_by_hash_[kept.hash] = &kept;
    expiries_.insert(kept.expires_at);
  }
  for (const std::string& path : lineage_of(kept.project())) ++counts_[path];
}
template void Directory::put(const Project&);

template <typename Kind>
void Directory::erase(const Kind& record) {
  const Kind* const old = all<Kind>().find(record.project(), record.key());
  if (old == nullptr) return;
  if constexpr (std::is_same_v<Kind, Token>) {
    tokens_by_id_.erase(old->id);
    tokens_by_hash_.erase(old->hash);
    expiries_.erase(expiries_.find(old->expires_at));
  }
  for (const std::string& path : lineage_of(record.project())) {
    if (--counts_[path] == 0) counts_.erase(path);
  }
  std::get<Table<Kind>>(tables_).erase(record);
}

void Directory::apply(const Change& change) {
  answers_expire_at_ = 0;
  for (const Record& record : change.removed) std::visit([this](const auto& each) { erase(each); }, record);
  for (const Record& record : change.put) std::visit([this](const auto& each) { put(each); }, record);
}

std::optional<Error> Directory::find_lack_of_room(const Change& change) const {
  std::map<std::string, size_t> added;
  const auto count = [&]<typename Kind>(const Kind& record) {
    if (all<Kind>().find(record.project(), record.key()) != nullptr) return;
    for (const std::string& path : lineage_of(record.project())) ++added[path];
  };
  for (const Record& record : change.put) std::visit(count, record);
  for (const auto& [path, more] : added) {
    const size_t most = path.empty() ? kMostRecords : kMostRecordsInProject >> std::ranges::count(path, '/');
    if (const auto there = counts_.find(path); there == counts_.end() || there->second + more <= most)
      continue;
    return Error(
        Code::limit_exceeded,
        fmt::format(
            "the project {} holds at most {} projects, principals, grants, shares and tokens together",
            quote(shown(path)), most));
  }
  return std::nullopt;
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

TokenLife Directory::life_of(const std::string& token) const {
  const std::vector<const Token*> ancestry = ancestry_of(token);
  if (ancestry.empty()) return {};
  TokenLife life{TokenState::active, ancestry.front()->expires_at};
  for (const Token* const each : ancestry) {
    life.ends_at = std::min({life.ends_at, each->expires_at, each->revoked_at.value_or(life.ends_at)});
    if (each->revoked_at) life.state = TokenState::revoked;
  }
  if (life.state == TokenState::active && life.ends_at <= now()) life.state = TokenState::expired;
  return life;
}

double Directory::next_expiry() const {
  const auto next = expiries_.upper_bound(now());
  return next == expiries_.end() ? std::numeric_limits<double>::max() : *next;
}

Rights Directory::common_rights(const std::vector<std::string>& principals, const Place& place) const {
  if (now() >= answers_expire_at_ || answers_.size() >= kMostAnswers) {
    answers_ = {};
    answers_expire_at_ = next_expiry();
  }
  // No grant is for a sandbox, and only the job, which comes last, can hold a space.
  const std::string question = fmt::format("{} {} {}{}", fmt::join(principals, ","), place.project,
                                           place.is_any_job ? '*' : '=', place.job.value_or(""));
  if (const auto known = answers_.find(question); known != answers_.end()) return known->second;
  const Rights rights = GiversGraph(*this, place).common_rights(principals);
  answers_.emplace(question, rights);
  return rights;
}

Rights Directory::rights_of(const Chain& giver, const Place& place) const {
  return has_ended(*this, giver) ? Rights() : common_rights(giver.principals, place);
}

Rights Directory::rights_in_force(const Grant& grant) const {
  return grant.scope.rights & rights_of(grant.giver, {grant.project(), grant.scope.job});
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
  return (Rights{Right::image_share, Right::image_read} - rights_of(share.giver, {share.owner})).empty();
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
