#include "tree/residue.h"

#include <array>

#include "tree/patterns.h"

namespace dsec::tree {
namespace {

// Projects have files of these names among their tests, so only those in homes count.
Patterns in_homes(const std::vector<std::string>& names, std::vector<std::string> elsewhere = {}) {
  for (const std::string& name : names) {
    const bool is_exception = name.starts_with('!');
    for (const char* home : {"root/", "home/*/"})
      elsewhere.push_back((is_exception ? "!" : "") + (home + name.substr(is_exception ? 1 : 0)));
  }
  return Patterns(elsewhere);
}

// In the order of Residue. Not all of ~/.cache: models, browsers and virtual environments live there.
const std::array<Patterns, 4>& tables() {
  static const std::array kTables{
      in_homes({".*_history", ".history", ".lesshst", ".viminfo", ".bash_sessions", ".wget-hsts",
                ".local/share/fish/fish_history", ".ipython/profile_*/history.sqlite"},
               {".*_history"}),
      in_homes({".netrc",
                ".git-credentials",
                ".pypirc",
                ".pgpass",
                ".ssh/*",
                "!.ssh/config",
                "!.ssh/known_hosts*",
                "!.ssh/authorized_keys*",
                "!.ssh/*.pub",
                ".aws/credentials",
                ".aws/sso",
                ".azure",
                ".config/gcloud",
                ".config/gh/hosts.yml",
                ".docker/config.json",
                ".kube/config",
                ".cargo/credentials*",
                ".gem/credentials",
                ".huggingface/token",
                ".cache/huggingface/*token*"}),
      in_homes({".cache/pip", ".cache/uv", ".cache/pypoetry/artifacts", ".cache/pypoetry/cache",
                ".cache/yarn", ".npm/_cacache", ".npm/_logs"},
               {"var/cache/apt/archives/*.deb", "var/cache/apt/*.bin", "var/cache/apk/*", "var/cache/dnf/*",
                "var/cache/yum/*", "**/.pytest_cache", "**/.mypy_cache", "**/.ruff_cache"}),
      Patterns({"tmp/*", "var/tmp/*"})};
  return kTables;
}

}  // namespace

std::string_view name_of(Residue residue) {
  constexpr auto kNames = std::to_array<std::string_view>({"history", "credentials", "cache", "temporary"});
  return kNames.at(static_cast<size_t>(residue));
}

std::optional<Residue> residue_at(std::string_view path) {
  for (size_t index = 0; index < tables().size(); ++index) {
    if (tables()[index].covers(path)) return static_cast<Residue>(index);
  }
  return std::nullopt;
}

}  // namespace dsec::tree
