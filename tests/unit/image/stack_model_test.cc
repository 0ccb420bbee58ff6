#include <set>

#include "mounted.h"
#include "tree/path.h"

namespace dsec::test {
namespace {

// A stack as one flat map, into which each layer is unpacked in turn.
class Model {
 public:
  const std::map<std::string, Item>& items() const { return items_; }

  // Where a layer's directory lands. Null if it stays where it is.
  std::optional<std::string> directory_behind(const std::string& path) const {
    if (!is(path, Kind::symlink)) return std::nullopt;
    int links = 0;
    std::optional<std::string> target = follow("", path, links);
    return target && is(*target, Kind::directory) ? target : std::nullopt;
  }

  void put(const Item& added, bool implied = false) {
    const bool merges = added.kind == Kind::directory && is(added.path, Kind::directory);
    if (!merges) erase(added.path);
    if (!merges || !implied) items_[added.path] = added;
  }

  void erase(const std::string& path) {
    items_.erase(path);
    empty(path);
  }

  void empty(const std::string& path) {
    std::erase_if(items_, [&](const auto& each) { return each.first.starts_with(path + "/"); });
  }

 private:
  bool is(const std::string& path, Kind kind) const {
    return items_.contains(path) && items_.at(path).kind == kind;
  }

  std::optional<std::string> follow(std::string at, const std::string& path, int& links) const {
    if (path.starts_with('/')) at = "";
    for (const std::string_view part : split(path, '/')) {
      std::optional<std::string> next =
          part == ".." ? std::string(tree::parent_of(at)) : tree::join(at, part == "." ? "" : part);
      if (is(*next, Kind::symlink))
        next = ++links > 40 ? std::nullopt : follow(at, items_.at(*next).target, links);
      if (!next) return std::nullopt;
      at = *next;
    }
    return at;
  }

  std::map<std::string, Item> items_{{"", dir("")}};
};

// Makes a layer, and unpacks it into the model. Few names are used, so that layers meet often.
class RandomLayer {
 public:
  RandomLayer(std::mt19937& random, Model& model, bool is_of_same_image = false)
      : random_(random), model_(model), before_(model), is_of_same_image_(is_of_same_image) {
    fill("", "", 0, true);
  }

  Items items;
  int moves = 0;

 private:
  // `landed` is where the layer's directory `path` ends up. No two things land on one path, since only
  // rules of precedence could settle that.
  void fill(const std::string& path, const std::string& landed, int depth, bool sees_below) {
    for (const std::string name : {"a", "b", "c"}) {
      const std::string own = tree::join(path, name);
      const std::string real = tree::join(landed, name);
      const unsigned choice = random_() % 10;
      if (choice < 2 || !used_.insert(real).second) continue;
      if (choice == 2) {
        items.push_back(file(tree::join(path, ".wh." + name)));
        model_.erase(real);
      } else if (choice < 5) {
        const char* const targets[] = {"/a", "/b/c", "c", "../b", "../c/a", "/c", "b"};
        add(soft(own, targets[random_() % std::size(targets)]), real);
      } else if (choice == 5 || depth == 3) {
        add(file(own, std::to_string(random_())), real);
      } else {
        add_directory(own, real, depth, sees_below);
      }
    }
  }

  void add_directory(const std::string& own, const std::string& real, int depth, bool sees_below) {
    const bool opaque = random_() % 8 == 0;
    const bool implied = !opaque && random_() % 2 == 0;
    const bool follows_links = sees_below && !opaque && (implied || !is_of_same_image_);
    if (const auto target = follows_links ? before_.directory_behind(real) : std::nullopt) {
      if (!claim_way_to(*target)) return;
      ++moves;
      if (!implied) items.push_back(dir(own, 0700));
      return fill(own, *target, depth + 1, true);
    }
    const Item directory = implied ? dir(own) : dir(own, 0700 + random_() % 8).with_owner(random_() % 3);
    if (!implied) items.push_back(directory);
    if (opaque) items.push_back(file(own + "/.wh..wh..opq"));
    model_.put(directory.changed([&](Item& each) { each.path = real; }), implied);
    if (opaque) model_.empty(real);
    add(file(own + "/mark", own), real + "/mark");
    fill(own, real, depth + 1, sees_below && !opaque);
  }

  bool claim_way_to(const std::string& target) {
    std::set<std::string> way;
    for (std::string_view at = target; !at.empty(); at = tree::parent_of(at)) way.emplace(at);
    if (way.empty() || std::ranges::any_of(way, [&](const std::string& at) { return used_.contains(at); }))
      return false;
    used_.merge(way);
    return true;
  }

  void add(const Item& added, const std::string& real) {
    items.push_back(added);
    model_.put(added.changed([&](Item& each) { each.path = real; }));
  }

  std::mt19937& random_;
  Model& model_;
  const Model before_;
  bool is_of_same_image_;
  std::set<std::string> used_;
};

using StackModel = KernelTest;

testing::AssertionResult shows(const image::Stack& stack, const Model& model) {
  Items shown = Mounted(stack).items();
  shown[0] = dir("");  // The root is the writable layer's.
  Items expected;
  for (const auto& [path, each] : model.items()) expected.push_back(each);
  return same_trees(shown, expected);
}

TEST_F(StackModel, RandomStacksShowWhatUnpackingWould) {
  int moves = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    Model model;
    std::vector<Items> layers;
    for (unsigned count = 2 + random() % 4; count > 0; --count) {
      const RandomLayer layer(random, model);
      layers.push_back(layer.items);
      moves += layer.moves;
    }
    ASSERT_TRUE(shows(*stack_of(layers), model));
  }
  EXPECT_GE(moves, 10) << "too few directories met a link to say much";
}

TEST_F(StackModel, RandomImagesShowWhatUnpackingTheirLayersWould) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    Model model;
    std::vector<Items> layers;
    for (unsigned count = 2 + random() % 5; count > 0; --count) {
      layers.push_back(RandomLayer(random, model, true).items);
      // It parts the runs of layers that are merged.
      if (count == 3 && seed % 3 == 0) {
        layers.push_back({large_file("large")});
        model.put(layers.back()[0]);
      }
    }
    assemble("image", layers);
    ASSERT_TRUE(shows(*store_->stack({"image"}), model));
  }
}

}  // namespace
}  // namespace dsec::test
