#include "check/survey.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "tree/path.h"
#include "tree/residue.h"
#include "tree/walk.h"

namespace dsec::checking {
namespace {

using tree::Residue;

constexpr uint64_t kManyEntries = 500'000;
constexpr uint64_t kManyInDirectory = 50'000;
constexpr uint64_t kManyBytes = 20 * kGiB;
constexpr uint64_t kMuchResidue = 100 * kMiB;

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

bool is_installed(std::string_view parent) {
  const std::string_view name = tree::last_part_of(parent);
  const std::string_view above = tree::parent_of(parent);
  return is_among(name, "site-packages dist-packages node_modules gems _vendor") ||
         (name.starts_with('@') && above.ends_with("/node_modules")) || above.ends_with("/registry/src") ||
         name.ends_with(".egg");
}

std::string first_names(std::string_view path, size_t count) {
  size_t end = 0;
  while (count-- > 0 && end != std::string_view::npos) end = path.find('/', end + 1);
  return "/" + std::string(path.substr(0, end));
}

template <typename Counts>
const auto& largest(const Counts& counts) {
  return *std::ranges::max_element(counts, {}, &Counts::value_type::second);
}

class Surveyor : public tree::Sink {
 public:
  Surveyor(const tree::Patterns& ignored, Findings& findings) : ignored_(ignored), findings_(findings) {}

  bool wants(const tree::Entry& entry) override {
    begin(entry);
    return false;
  }

  void begin(const tree::Entry& entry) override {
    if (entry.path.empty() || ignored_.covers(entry.path)) return;
    const std::string_view parent = tree::parent_of(entry.path);
    const std::string_view name = tree::last_part_of(entry.path);
    const bool is_directory = entry.kind == tree::Kind::directory;
    ++survey_.entries;
    survey_.bytes += entry.size;
    ++entries_by_place_[first_names(parent, 3)];
    if (name == ".git") survey_.repositories.push_back("/" + std::string(parent));
    const bool is_go_module = is_directory && name.find("@v") != std::string_view::npos &&
                              entry.path.find("/pkg/mod/") != std::string::npos;
    if (((is_directory || (entry.size > 0 && name.ends_with(".py"))) && is_installed(parent)) || is_go_module)
      survey_.installed.push_back("/" + entry.path);
    if (entry.size > 0) look_at_file(entry, name);
  }

  void write(std::string_view /*data*/) override {}

  std::vector<std::string> list(const std::string& path, int directory) {
    std::vector<std::string> names = ignored_.prune(path, names_in(directory));
    const auto has = [&](const char* name) { return std::ranges::binary_search(names, name); };
    if (has("HEAD") && has("objects") && has("refs") &&
        ("/" + path + "/").find("/.git/") == std::string::npos)
      survey_.repositories.push_back("/" + path);
    if (names.size() > kManyInDirectory)
      warn("large_directory", "/" + path,
           fmt::format("it has {} entries, which slows every listing", names.size()));
    return names;
  }

  void finish() override {
    if (survey_.entries > kManyEntries) {
      const auto& [place, count] = largest(entries_by_place_);
      warn("many_files", place,
           fmt::format(
               "the image has {} entries, {} of them here; a node fetches all their metadata before its "
               "first sandbox starts",
               survey_.entries, count));
    }
    if (survey_.bytes > kManyBytes)
      warn("large_image", "/", fmt::format("its files take {} GiB of the store", survey_.bytes / kGiB));
    for (const auto& [place, bytes] : residue_by_place_) {
      if (bytes > kMuchResidue)
        warn("residue", place, fmt::format("it holds {} MiB of caches or temporary files", bytes / kMiB));
    }
  }

  Survey take() { return std::move(survey_); }

 private:
  void warn(std::string_view kind, std::string path, std::string message) {
    findings_.push_back({kind, Severity::warning, std::move(path), std::move(message)});
  }

  void look_at_file(const tree::Entry& entry, std::string_view name) {
    const std::string path = "/" + entry.path;
    if (name.ends_with(".whl") || name.ends_with(".tar.gz") || name.ends_with(".tgz") ||
        name.ends_with(".crate") || name.ends_with(".gem") || name.ends_with(".egg"))
      survey_.archives.push_back(path);
    if (name.ends_with(".bundle") && read_start(path).find(" git bundle\n") == 4)
      findings_.push_back(
          {"git_unreadable", Severity::error, path, "it is a git bundle, which may hold any commit"});
    if (name == "pip.conf" && has_login(read_start(path)))
      findings_.push_back({"credentials", Severity::error, path, "it has a URL with a login"});
    const std::optional<Residue> residue = tree::residue_at(entry.path);
    // This one is mostly settings.
    const bool has_token = name == ".npmrc" &&
                           tree::residue_at(tree::join(tree::parent_of(entry.path), ".netrc")) &&
                           read_start(path).find("_auth") != std::string::npos;
    if (residue == Residue::history && name != ".wget-hsts") {
      findings_.push_back(
          {"history", Severity::error, path, "it tells what was typed while the image was made"});
    } else if (residue == Residue::credentials || has_token) {
      findings_.push_back(
          {"credentials", Severity::error, path, "a file of this name holds keys or passwords"});
    } else if (residue) {
      residue_by_place_[first_names(tree::parent_of(entry.path), residue == Residue::cache ? 3 : 1)] +=
          entry.size;
      if (name == "lastfailed")
        findings_.push_back(
            {"history", Severity::error, path, "it names the tests that failed in an earlier run"});
    }
  }

  const tree::Patterns& ignored_;
  Findings& findings_;
  Survey survey_;
  std::map<std::string, uint64_t> entries_by_place_;
  std::map<std::string, uint64_t> residue_by_place_;
};

}  // namespace

Survey survey(const tree::Patterns& ignored, Findings& findings) {
  Surveyor surveyor(ignored, findings);
  tree::walk("/", surveyor, {.list = [&](const std::string& path, int directory) {
               return surveyor.list(path, directory);
             }});
  surveyor.finish();
  return surveyor.take();
}

void check_variables(const std::vector<std::string>& names, Findings& findings) {
  for (const std::string& name : names) {
    const std::vector<std::string_view> words = split(name, '_');
    if (is_among(words.back(), "TOKEN SECRET PASSWORD PASSWD APIKEY") || name.ends_with("API_KEY") ||
        name.ends_with("ACCESS_KEY") || name.ends_with("SECRET_KEY") || name.ends_with("PRIVATE_KEY"))
      findings.push_back({"credentials", Severity::error, "$" + name, "the image gives it to every command"});
  }
}

bool has_login(std::string_view text) {
  for (size_t at = text.find("http"); at != std::string_view::npos; at = text.find("http", at + 1)) {
    const std::string_view url = text.substr(at, 1024);
    const std::vector<std::string_view> parts = split(url.substr(0, url.find_first_of(" \t\r\n")), '/');
    if (parts.size() > 2 && parts[1].empty() && parts[2].find('@') != std::string_view::npos) return true;
  }
  return false;
}

std::string read_start(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode)) return {};
  std::string text(std::min<uint64_t>(status.st_size, 4 * kMiB), '\0');
  text.resize(read_full(file.get(), text));
  return text;
}

}  // namespace dsec::checking
