// RUN. Its mounts are files of a snapshot on top of the image, and what it does to those is dropped. Only a
// cache is really mounted, on a directory of that snapshot.

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "base/accounts.h"
#include "base/on_failure.h"
#include "base/text.h"
#include "builder/copy_sources.h"
#include "builder/placer.h"
#include "builder/step_sandbox.h"
#include "dockerfile/mounts.h"
#include "dockerfile/recipe.h"
#include "image/trimmer.h"
#include "node/original_view.h"
#include "tree/path.h"

namespace dsec::builder {
namespace {

using dockerfile::mistake;
using dockerfile::Mount;

constexpr const char* kScriptPath = "/.dsec-heredoc";

// Docker passes these to RUN with no ARG, and keeps them out of the cache's keys.
bool is_proxy_variable(const std::string& name) {
  const std::string lower = boost::to_lower_copy(name);
  return std::ranges::count(split("http_proxy https_proxy ftp_proxy no_proxy all_proxy", ' '), lower) > 0;
}

uint32_t number_in(const Mount& mount, const char* option, uint32_t otherwise, int base = 10) {
  if (!mount.options.contains(option)) return otherwise;
  const auto number = parse_number<uint32_t>(mount.options.at(option), base);
  if (number && *number < (base == 8 ? 010000 : kSandboxIds)) return *number;
  throw mistake(fmt::format("a mount's {} can't be {}", option, quote(mount.options.at(option))));
}

std::string text_in(const Mount& mount, const char* option, const std::string& otherwise = "") {
  return mount.options.contains(option) ? mount.options.at(option) : otherwise;
}

bool truth_in(const Mount& mount, const char* option) {
  return dockerfile::parse_truth(option, text_in(mount, option, "false"));
}

// A directory that moves takes a secret in it along, and past the paths that are left out.
class SecretsGuard : public tree::Relay {
 public:
  SecretsGuard(tree::Sink& next, std::vector<std::string> places) : Relay(next), places_(std::move(places)) {}

  void begin(const tree::Entry& entry) override {
    const auto lay_in_it = [&](const std::string& place) {
      return place != entry.path && tree::is_within(place, entry.path);
    };
    const bool is_as_before = entry.kind == tree::Kind::directory && entry.role == tree::Role::plain;
    if (!is_as_before && std::ranges::any_of(places_, lay_in_it))
      throw Error(Code::build_failed,
                  "it moved or removed " + quote("/" + entry.path) + ", in which a secret was mounted");
    Relay::begin(entry);
  }

 private:
  std::vector<std::string> places_;
};

class Run {
 public:
  explicit Run(Step& step) : step_(step), workshop_(step.workshop), sandbox_(workshop_.spec.sandbox) {
    const node::Setting setting = node::setting_of(step.stage.defaults);
    sandbox_.init_user = setting.user;
    sandbox_.workdir = setting.workdir;
    if (step.flag("network") == "none") sandbox_.network_rules.clear();
    command_.env = step.stage.variables.all();
    set_command();

    add_ingredients({setting.user, setting.workdir});
    add_ingredients(step.stage.digests());
    add_ingredients(command_.argv);
    for (const auto& [name, value] : command_.env) add_ingredients({"env", name, value});
    // Or what failed quietly for want of a network would stay cached when it is given one.
    for (const auto& [rule, allows] : sandbox_.network_rules)
      add_ingredients({allows ? "allow" : "deny", rule});
    for (const dockerfile::Flag& flag : step.instruction.flags) {
      if (flag.name == "mount") add_mount(dockerfile::parse_mount(flag.value.value()));
    }
    for (const auto& [name, value] : workshop_.spec.arguments) {
      if (is_proxy_variable(name)) command_.env.emplace(name, value);
    }
  }

  image::Layer layer() {
    return workshop_.layer_for(ingredients_, [this] {
      const auto unmount_furniture = [this] { workshop_.services().backend.release_removed_images(); };
      const OnFailure also(unmount_furniture);
      const std::unique_ptr<image::Staged> changes = execute();
      unmount_furniture();
      return workshop_.store().keep(*changes);
    });
  }

 private:
  struct Furniture {
    std::string target;
    std::function<void(Placer& placer, const std::string& name)> send;
    bool is_secret = false;
  };

  struct CacheMount {
    CacheMounts::Cache cache;
    std::string target;
    bool is_read_only = false;
  };

  void add_ingredients(const Ingredients& more) {
    ingredients_.push_back(std::to_string(more.size()));
    ingredients_.insert(ingredients_.end(), more.begin(), more.end());
  }

  void add_file(const std::string& target, tree::Entry entry, const std::string& content) {
    entry.size = content.size();
    furniture_.push_back({target, [=](Placer& placer, const std::string& name) mutable {
                            entry.path = name;
                            placer.begin(entry);
                            if (!content.empty()) placer.write(content);
                          }});
  }

  void add_directory(const std::string& target, uint32_t mode) {
    add_file(target, {.kind = tree::Kind::directory, .mode = mode, .role = tree::Role::opaque}, "");
  }

  void set_command() {
    const dockerfile::Instruction& instruction = step_.instruction;
    const std::vector<std::string> words = dockerfile::split_words(instruction.text, '\\');
    const bool is_heredoc_alone = instruction.heredocs.size() == 1 && instruction.text.starts_with("<<") &&
                                  words.size() == (words[0] == "<<" || words[0] == "<<-" ? 2 : 1);
    if (instruction.list) {
      command_.argv = *instruction.list;
    } else if (!is_heredoc_alone) {
      command_.argv = step_.stage.in_shell(instruction.text + instruction.heredoc_lines);
    } else if (const std::string& script = instruction.heredocs[0].content; !script.starts_with("#!")) {
      command_.argv = step_.stage.in_shell(script);
    } else {
      command_.argv = {kScriptPath};
      add_file(kScriptPath, {.mode = 0755}, script);
      add_ingredients({script});
    }
  }

  void add_mount(Mount mount) {
    add_ingredients({"mount", std::to_string(static_cast<int>(mount.type))});
    for (auto& [name, value] : mount.options) add_ingredients({name, value = step_.expand(value)});
    if (mount.type == Mount::Type::secret) return add_secret(mount);
    const std::string target = step_.stage.absolute(mount.options.at("target"));
    if (mount.type == Mount::Type::bind) return add_bind(mount, target);
    add_directory(target, 01777);
    if (mount.type == Mount::Type::tmpfs) return;
    const std::string sharing = text_in(mount, "sharing", "shared");
    if (sharing != "shared" && sharing != "private" && sharing != "locked")
      throw mistake("sharing must be shared, private or locked, not " + quote(sharing));
    caches_.push_back(
        {{text_in(mount, "id", target), number_in(mount, "mode", 0755, 8), number_in(mount, "uid", 0),
          number_in(mount, "gid", 0), sharing != "shared", workshop_.spec.maker.realm},
         target,
         truth_in(mount, "readonly")});
  }

  void add_secret(const Mount& mount) {
    const std::string id = text_in(
        mount, "id", text_in(mount, "source", std::string(tree::last_part_of(text_in(mount, "target")))));
    const auto secret = workshop_.spec.secrets.find(id);
    if (secret == workshop_.spec.secrets.end()) {
      if (truth_in(mount, "required"))
        throw Error(Code::build_failed, "the build was given no secret " + quote(id));
      return;
    }
    add_ingredients({"given"});
    if (mount.options.contains("env")) command_.env[mount.options.at("env")] = secret->second;
    if (mount.options.contains("env") && !mount.options.contains("target")) return;
    add_file(step_.stage.absolute(text_in(mount, "target", "/run/secrets/" + id)),
             {.mode = number_in(mount, "mode", 0400, 8),
              .uid = number_in(mount, "uid", 0),
              .gid = number_in(mount, "gid", 0)},
             secret->second);
    furniture_.back().is_secret = true;
  }

  void add_bind(const Mount& mount, const std::string& target) {
    const std::string source = text_in(mount, "source", "/");
    const Stage* const from =
        mount.options.contains("from") ? &step_.find_source(mount.options.at("from")) : nullptr;
    add_ingredients(from != nullptr ? from->digests()
                                    : Ingredients{fingerprint_of(
                                          pick(step_.context.view, source, {.is_context = true}))});
    furniture_.push_back({target, [this, from, source](Placer& placer, const std::string& name) {
                            std::optional<Files> files;
                            if (from != nullptr) files.emplace(workshop_.files_of(from->layers));
                            image::View& view = files ? files->view : step_.context.view;
                            const image::Overlaid place = view.at(view.resolve(source));
                            if (place.node() == nullptr)
                              throw Error(Code::build_failed, "there is no " + quote(source) + " to mount");
                            if (place.is_directory())
                              placer.begin(
                                  {.path = name, .kind = tree::Kind::directory, .role = tree::Role::opaque});
                            send_tree(view, place, name, placer);
                          }});
  }

  // Returns where each has landed.
  std::vector<std::string> furnish(Files& image) {
    std::vector<std::string> places;
    if (furniture_.empty()) return places;
    std::ranges::stable_sort(furniture_, {}, &Furniture::target);  // Outer ones first.
    image.snapshot = workshop_.store().snapshots().take([&](tree::Sink& layer) {
      Placer placer(layer, image.view);
      for (const Furniture& each : furniture_) {
        const std::string& place = places.emplace_back(image.view.resolve(each.target));
        if (place.empty() || node::is_under_mount_point("/" + place))
          throw mistake("nothing can be mounted on " + quote(each.target));
        placer.enter(std::string(tree::parent_of(place)));
        each.send(placer, std::string(tree::last_part_of(place)));
      }
    });
    return places;
  }

  std::vector<CacheMounts::Use> use_caches() {
    std::map<std::string, CacheMounts::Cache> by_key;
    for (const CacheMount& each : caches_)
      by_key.try_emplace(each.cache.key(), each.cache).first->second.is_locked |= each.cache.is_locked;
    std::map<std::string, CacheMounts::Use> taken;
    for (const auto& [key, cache] : by_key)
      taken[key] = workshop_.facilities.cache_mounts.use(cache, [this] { workshop_.check(); });
    std::ranges::stable_sort(caches_, {}, &CacheMount::target);
    std::vector<CacheMounts::Use> uses;
    for (const CacheMount& each : caches_) {
      CacheMounts::Use& use = taken.at(each.cache.key());
      uses.push_back({duplicate(use.directory.get()), std::move(use.lock)});
    }
    return uses;
  }

  void run_in(StepSandbox& sandbox) {
    wire::Exit exit;
    try {
      exit = sandbox.run(command_);
    } catch (const Error& error) {
      if (error.code() != Code::command_not_found && error.code() != Code::command_not_executable) throw;
      throw Error(Code::build_failed, error.what());
    }
    if (exit.outcome == wire::Outcome::timed_out)
      throw Error(Code::build_failed, fmt::format("it ran for over {} s", command_.timeout.value()));
    if (exit.outcome == wire::Outcome::out_of_memory)
      throw Error(Code::build_failed,
                  fmt::format("it needed over {} MiB of memory", sandbox_.memory_limit_mb));
    if (exit.exit_code != 0)
      throw Error(Code::build_failed,
                  fmt::format("it ended with code {}{}", exit.exit_code, sandbox.word_on_network()));
  }

  std::unique_ptr<image::Staged> execute() {
    Files image = workshop_.files_of(step_.stage.layers);
    const std::vector<std::string> mounted = furnish(image);
    const std::vector<CacheMounts::Use> uses = use_caches();
    find_owner(image.view, sandbox_.init_user.value());  // So that the message is a build's.
    StepSandbox sandbox(workshop_, sandbox_, image);
    for (size_t index = 0; index < uses.size(); ++index)
      sandbox.attach_directory(uses[index].directory.get(), caches_[index].target,
                               caches_[index].is_read_only);
    run_in(sandbox);

    const auto judge = [&](const std::string& path) -> std::optional<image::Omission> {
      const auto holds_it = [&](const std::string& place) { return tree::is_within(path, place); };
      if (image::is_sandboxes_own(path) || std::ranges::any_of(mounted, holds_it)) return {{"mount"}};
      return std::nullopt;
    };
    std::vector<std::string> secrets;
    for (size_t index = 0; index < mounted.size(); ++index) {
      if (furniture_[index].is_secret) secrets.push_back(mounted[index]);
    }
    std::unique_ptr<image::Staged> staged;
    sandbox.read_changes([&](const image::Source& changes) {
      staged = workshop_.store().stage("/", [&](tree::Sink& layer) {
        image::Trimmer trimmer(layer, image.view, judge);
        SecretsGuard guard(trimmer, secrets);
        changes(guard);
      });
    });
    return staged;
  }

  Step& step_;
  Workshop& workshop_;
  node::SandboxSpec sandbox_;
  node::CommandSpec command_{.timeout = workshop_.spec.step_timeout, .patience = {}};
  Ingredients ingredients_{"RUN"};
  std::vector<Furniture> furniture_;
  std::vector<CacheMount> caches_;
};

}  // namespace

void apply_run(Step& step) { step.stage.add(Run(step).layer()); }

}  // namespace dsec::builder
