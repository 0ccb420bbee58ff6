// Random callers do random things to a tree of projects. Most is refused, and what is not must leave nobody
// with more than those above them.

#include <deque>
#include <random>

#include "iam/database.h"
#include "iam/ledger.h"
#include "iam/plans.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace dsec::iam {
namespace {

constexpr std::array kSomeRights{Right::sandbox_exec, Right::sandbox_stop, Right::image_read,
                                 Right::image_share,  Right::token_create, Right::project_manage};
const std::vector<std::string> kPaths{"", "a", "ab", "a/a", "a/b", "a/a/a"};

bool is_subset(Rights some, Rights all) { return (some - all).empty(); }

class World {
 public:
  explicit World(unsigned seed) : random_(seed) {
    directory_.now = [this] { return now_; };
  }

  void take_step() {
    now_ += chance(20) ? 40 : 0.001;
    auto tokens = directory_.all<Token>().within("");
    std::erase_if(tokens, [&](const Token* token) {
      return rights_of(directory_, token->id, {token->project()}).has(Right::project_manage) ? false
                                                                                             : !chance(8);
    });
    try {
      Caller caller(directory_, tokens.empty() || chance(5) ? "" : pick(tokens)->id);
      const Holdings before = holdings();
      std::map<std::string, Rights> callers;
      for (const Place& place : places()) callers[name_of(place)] = caller.rights_at(place);
      const Change change = plan(caller);
      directory_.apply(change);
      database_.commit(change, caller.deed);
      ++changes;
      expect_no_gain_beyond(callers, before);
    } catch (const Error& error) {
      ASSERT_EQ(error.fault(), Fault::request) << error.what();
    }
    use_quota();
    expect_nobody_above_their_givers();
  }

  void expect_the_same_from_the_disk() {
    Directory loaded;
    loaded.now = directory_.now;
    loaded.apply(database_.load());
    EXPECT_EQ(holdings(loaded), holdings());
    for (const Project* const project : directory_.all<Project>().within(""))
      EXPECT_EQ(loaded.quota_of({project->path}), directory_.quota_of({project->path}));
  }

  size_t changes = 0;
  size_t deepest = 0;

 private:
  using Holdings = std::map<std::pair<std::string, std::string>, Rights>;  // By holder and place.

  bool chance(unsigned one_in) { return random_() % one_in == 0; }
  template <typename Items>
  typename Items::value_type pick(const Items& items) {
    return items[random_() % items.size()];
  }

  static std::string name_of(const Place& place) { return place.project + " " + place.job.value_or(""); }
  static std::vector<Place> places() {
    std::vector<Place> all;
    for (const std::string& path : kPaths) all.insert(all.end(), {{path}, {path, "j"}});
    return all;
  }

  Rights some_rights() {
    Rights rights;
    for (const Right right : kSomeRights) rights = chance(3) ? rights : rights | Rights{right};
    return rights;
  }

  Change plan(Caller& caller) {
    std::string path = pick(kPaths);
    while (!chance(8) && !is_within(path, caller.project())) path = pick(kPaths);
    const std::string principal = parse_principal(chance(2) ? "ann" : "bob", pick(lineage_of(path)));
    const std::optional<std::string> job = chance(8) ? std::optional("j") : std::nullopt;
    const QuotaChange quota{chance(4) ? kUnlimited : static_cast<int64_t>(random_() % 8)};
    const auto tokens = directory_.all<Token>().within("");
    const std::string token = tokens.empty() ? "tk-" : pick(tokens)->id;
    const auto kind = random_() % 40;
    if (kind < 4) return create_project(caller, path, chance(2) ? quota : QuotaChange());
    if (kind < 8) return create_principal(caller, principal, {});
    if (kind < 18) return grant(caller, principal, {path, some_rights(), job});
    if (kind < 20) return withdraw(caller, principal, {path, {pick(kSomeRights)}});
    if (kind < 22) return set_project_quota(caller, path, quota);
    if (kind < 23) return set_principal_quota(caller, principal, quota);
    if (kind < 24) return revoke_token(caller, token);
    if (kind < 25) return renew_token(caller, token, 1000, {});
    if (kind < 26 && chance(3)) return remove_principal(caller, principal);
    if (kind < 27 && chance(6)) return remove_project(caller, path);
    if (kind < 29) return share(caller, path, kEveryImage, pick(kPaths));
    TokenRequest request{.project = path, .job = job};
    if (!chance(3)) request.principal = principal;
    if (chance(2)) request.rights = some_rights();
    if (chance(4)) request.expires_in = random_() % 400 + 1;
    return create_token(caller, request, new_secret());
  }

  static Rights rights_of(const Directory& directory, const std::string& token, const Place& place) {
    if (directory.life_of(token).state != TokenState::active) return {};
    return Caller(directory, token).rights_at(place);
  }

  static Holdings holdings(const Directory& directory) {
    Holdings all;
    for (const Place& place : places()) {
      for (const Token* const token : directory.all<Token>().within(""))
        all[{token->id, name_of(place)}] = rights_of(directory, token->id, place);
    }
    return all;
  }
  Holdings holdings() const { return holdings(directory_); }

  // A gift may revive what its receiver once passed on, but only the same rights, and only where they were
  // given.
  void expect_no_gain_beyond(const std::map<std::string, Rights>& callers, const Holdings& before) const {
    for (const auto& [key, rights] : holdings()) {
      const auto old = before.find(key);
      const Rights gained = old == before.end() ? rights : rights - old->second;
      ASSERT_TRUE(is_subset(gained, callers.at(key.second))) << key.first << " gained " << describe(gained);
    }
  }

  // The plain meaning, worked out another way: a right is held if some line of grants leads to it with no
  // ring.
  bool holds(const std::string& principal, Right right, const Place& place,
             std::vector<std::string> askers) const {
    if (!is_within(place.project, home_of(principal)) || contains(askers, principal)) return false;
    if (is_manager(principal)) return true;
    askers.push_back(principal);
    return std::ranges::any_of(directory_.all<Grant>().within(""), [&](const Grant* grant) {
      const std::vector<std::string>& tokens = grant->giver.tokens;
      return grant->principal == principal && grant->scope.at(place).has(right) &&
             (tokens.empty() || directory_.life_of(tokens[0]).state == TokenState::active) &&
             std::ranges::all_of(grant->giver.principals, [&](const std::string& giver) {
               return holds(giver, right, place, askers);
             });
    });
  }

  void expect_nobody_above_their_givers() {
    const Place place = pick(places());
    const Right right = pick(kSomeRights);
    for (const Principal* const principal : directory_.all<Principal>().within("")) {
      ASSERT_EQ(directory_.common_rights({principal->id}, place).has(right),
                holds(principal->id, right, place, {}))
          << principal->id;
    }
    for (const Token* const token : directory_.all<Token>().within("")) {
      const Rights rights = rights_of(directory_, token->id, place);
      ASSERT_TRUE(rights.empty() || is_within(place.project, token->project()));
      ASSERT_TRUE(is_subset(rights, token->scope.rights));
      ASSERT_TRUE(!rights.has(right) || holds(token->principal, right, place, {}));
      if (token->maker.empty()) continue;
      ASSERT_TRUE(is_subset(rights, rights_of(directory_, token->maker, place)));
      ASSERT_LE(directory_.life_of(token->id).ends_at, directory_.life_of(token->maker).ends_at);
      deepest = std::max(deepest, directory_.ancestry_of(token->id).size());
    }
    for (const Project* const project : directory_.all<Project>().within("")) {
      const std::string& parent = directory_.project(parent_of(project->path)).path;
      ASSERT_LE(directory_.quota_of({project->path})[kSandboxes], directory_.quota_of({parent})[kSandboxes]);
    }
  }

  // A charge is taken just when every project above, and every giver, has room.
  void use_quota() {
    if (!held_.empty() && chance(3)) held_.pop_front();
    const auto tokens = directory_.all<Token>().within("");
    const Token* const token = tokens.empty() ? nullptr : pick(tokens);
    if (token == nullptr || directory_.life_of(token->id).state != TokenState::active) return;
    const Owner owner = Caller(directory_, token->id).as_owner();
    bool has_room = true;
    for (const std::string& path : lineage_of(owner.project)) {
      const auto is_inside = [&](const auto& each) { return is_within(each.first.project, path); };
      has_room =
          has_room && std::ranges::count_if(held_, is_inside) < directory_.project(path).quota[kSandboxes];
    }
    for (const std::string& id : owner.principals) {
      const auto is_its = [&](const auto& each) { return contains(each.first.principals, id); };
      has_room =
          has_room && std::ranges::count_if(held_, is_its) < directory_.principal(id).quota[kSandboxes];
    }
    Ledger::Charge charge = ledger_.try_charge({owner}, {1});
    ASSERT_EQ(charge != nullptr, has_room);
    if (charge) held_.emplace_back(owner, std::move(charge));
    ASSERT_EQ(ledger_.usage_within("").projects[""][kSandboxes], held_.size());
  }

  std::mt19937 random_;
  double now_ = 1e9;
  Directory directory_;
  test::Scratch scratch_;
  Database database_{scratch_ / "iam.db"};
  Ledger ledger_{directory_};
  std::deque<std::pair<Owner, Ledger::Charge>> held_;
};

TEST(Delegation, NobodyEverHoldsMoreThanTheirAncestors) {
  size_t changes = 0;
  size_t deepest = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    World world(seed);
    for (int step = 0; step < 250; ++step)
      ASSERT_NO_FATAL_FAILURE(world.take_step()) << "seed " << seed << ", step " << step;
    world.expect_the_same_from_the_disk();
    changes += world.changes;
    deepest = std::max(deepest, world.deepest);
  }
  EXPECT_GT(changes, 1000);
  EXPECT_GE(deepest, 3);
}

}  // namespace
}  // namespace dsec::iam
