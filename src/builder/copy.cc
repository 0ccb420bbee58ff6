// COPY, ADD and WORKDIR. They write a layer directly, with no sandbox.

#include <ctime>
#include <deque>

#include "base/text.h"
#include "builder/copy_sources.h"
#include "builder/download.h"
#include "builder/placer.h"
#include "digest/sha256.h"
#include "dockerfile/recipe.h"
#include "tree/path.h"
#include "tree/while_wanted.h"

namespace dsec::builder {
namespace {

using dockerfile::mistake;

Piece piece_of(const std::string& name, const std::string& content) {
  return {
      name, [content](tree::Sink& sink, const std::string& as) {
        sink.begin({.path = as, .mode = 0644, .mtime_seconds = std::time(nullptr), .size = content.size()});
        if (!content.empty()) sink.write(content);
      }};
}

class Copy {
 public:
  explicit Copy(Step& step) : step_(step), is_add_(step.instruction.name == "ADD") {
    std::vector<std::string> excluded;
    for (const dockerfile::Flag& flag : step.instruction.flags) {
      ingredients_.push_back(flag.name + "=" + step.expand(flag.value.value_or("")));
      if (flag.name == "exclude") excluded.push_back(step.expand(flag.value.value()));
    }
    if (const auto from = step.flag("from")) from_ = &step.find_source(*from);
    picking_ = {.excluded = tree::Patterns(excluded),
                .keeps_parents = step.truth("parents").value_or(false),
                .unpacks = step.truth("unpack").value_or(is_add_),
                .is_context = from_ == nullptr};
    if (const auto mode = step.flag("chmod"); mode && !mode->empty())
      placing_.change_mode = parse_mode_change(*mode);

    std::vector<std::string> words = words_of(step.instruction, step.escape);
    destination_ = step.expand(words.back());
    words.pop_back();
    auto heredoc = step.instruction.heredocs.begin();
    for (size_t index = 0; index < words.size(); ++index) {
      if (heredoc == step.instruction.heredocs.end() || !words[index].starts_with("<<")) {
        add_source(step.expand(words[index]));
        continue;
      }
      if (words[index] == "<<" || words[index] == "<<-") ++index;
      std::string content = heredoc->content;
      if (heredoc->expands)
        content = dockerfile::expand_heredoc(content, look_up_in(step.stage.variables.all()));
      add_ready({piece_of(heredoc->name, step.growth.count(std::move(content)))});
      ++heredoc;
    }
  }

  image::Layer layer() {
    // An owner is looked up in the image, and gets the directories that this lacks.
    const std::string owner = step_.flag("chown").value_or("");
    placing_.implies_directories = step_.truth("link").value_or(false) && owner.empty();
    const std::string destination = step_.stage.absolute(destination_);
    ingredients_.insert(ingredients_.end(), {destination, destination_});
    if (from_ != nullptr) std::ranges::copy(from_->digests(), std::back_inserter(ingredients_));
    if (!placing_.implies_directories)
      std::ranges::copy(step_.stage.digests(), std::back_inserter(ingredients_));
    return step_.workshop.layer_for(ingredients_, [&] { return make(destination, owner); });
  }

 private:
  using Pieces = std::vector<Piece>;

  void add_ready(const Pieces& pieces) {
    ingredients_.push_back(fingerprint_of(pieces));
    sources_.emplace_back([pieces] { return pieces; });
  }

  // A tar counts by its own bytes, which may unpack to any size.
  void add_files(image::View& view, const std::string& source, const Picking& picking) {
    Picking packed = picking;
    packed.unpacks = false;
    ingredients_.push_back(fingerprint_of(pick(view, source, packed)));
    sources_.emplace_back([&view, source, &picking] { return pick(view, source, picking); });
  }

  // What its key pins is read only if the step must run.
  void add_lazy(const std::string& source, std::function<Pieces()> find) {
    ingredients_.push_back(source);
    sources_.push_back(std::move(find));
  }

  void add_source(const std::string& source) {
    const std::optional<std::string> checksum = step_.flag("checksum");
    if (dockerfile::is_url(source)) {
      if (!is_add_) throw mistake("COPY takes no URL; use ADD");
      if (checksum && !is_digest(*checksum)) throw mistake("--checksum must be 'sha256:' and 64 hex digits");
      download_picking_.unpacks = step_.truth("unpack").value_or(false);
      const auto fetch = [this, source, checksum]() -> image::View& {
        return held_.emplace_back(download(step_.workshop, source, checksum)).view;
      };
      const auto only_name = [](image::View& view) { return view.root().names().at(0); };
      if (!checksum) {
        image::View& view = fetch();
        return add_files(view, only_name(view), download_picking_);
      }
      return add_lazy(source, [=, this] {
        image::View& view = fetch();
        return pick(view, only_name(view), download_picking_);
      });
    }
    if (checksum) throw mistake("--checksum is only for a URL");
    if (from_ == nullptr) return add_files(step_.context.view, source, picking_);
    add_lazy(source, [this, source] {
      return pick(held_.emplace_back(step_.workshop.files_of(from_->layers)).view, source, picking_);
    });
  }

  image::Layer make(const std::string& destination, const std::string& owner) {
    Workshop& workshop = step_.workshop;
    Pieces pieces;
    for (const auto& find : sources_) std::ranges::move(find(), std::back_inserter(pieces));
    Files image =
        workshop.files_of(placing_.implies_directories ? std::vector<image::Layer>() : step_.stage.layers);
    if (!owner.empty()) placing_.owner = find_owner(image.view, owner);
    const std::string place = image.view.resolve(destination);
    const bool is_directory = pieces.size() > 1 || destination_.ends_with('/') ||
                              destination_.ends_with("/.") || destination_ == "." ||
                              image.view.at(place).is_directory();
    return workshop.store().keep(*workshop.store().stage("/", [&](tree::Sink& layer) {
      const std::function<bool()> is_wanted = [&] { return !workshop.is_cancelled(); };
      tree::WhileWanted guarded(layer, is_wanted);
      Placer placer(guarded, image.view, placing_);
      for (const Piece& piece : pieces) {
        const bool is_renamed = !piece.name.empty() && !is_directory;
        placer.enter(is_renamed ? std::string(tree::parent_of(place)) : place);
        piece.send(placer, is_renamed ? std::string(tree::last_part_of(place)) : piece.name);
      }
    }));
  }

  Step& step_;
  bool is_add_;
  const Stage* from_ = nullptr;
  Picking picking_;
  Picking download_picking_;
  Placing placing_;
  std::string destination_;
  Ingredients ingredients_{step_.instruction.name};
  std::deque<Files> held_;
  std::vector<std::function<Pieces()>> sources_;
};

}  // namespace

void apply_copy(Step& step) { step.stage.add(Copy(step).layer()); }

void apply_workdir(Step& step) {
  Stage& stage = step.stage;
  Workshop& workshop = step.workshop;
  stage.defaults.workdir = stage.absolute(step.expand(step.instruction.text));
  const node::Setting setting = node::setting_of(stage.defaults);
  Ingredients ingredients = stage.digests();
  ingredients.insert(ingredients.begin(), {"WORKDIR", setting.workdir, setting.user});
  stage.add(workshop.layer_for(ingredients, [&] {
    Files image = workshop.files_of(stage.layers);
    return workshop.store().keep(*workshop.store().stage("/", [&](tree::Sink& layer) {
      if (image.view.at(image.view.resolve(setting.workdir)).is_directory()) return;
      Placer(layer, image.view, {.owner = find_owner(image.view, setting.user)}).enter(setting.workdir);
    }));
  }));
}

}  // namespace dsec::builder
