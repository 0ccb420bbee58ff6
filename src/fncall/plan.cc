#include "fncall/plan.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cctype>

#include "node/requests.h"
#include "tree/path.h"

namespace dsec::fncall {
namespace {

constexpr uint64_t kCompilerMemoryMb = 2048;
constexpr uint64_t kCompilerProcesses = 1024;
constexpr size_t kMostImportLines = 1024;
constexpr size_t kLongestImportLine = 1024;

bool has_word(std::string_view text, std::string_view word) {
  const auto is_of_name = [&](size_t index) {
    return index < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[index])) || text[index] == '_');
  };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!is_of_name(at - 1) && !is_of_name(at + word.size())) return true;
  }
  return false;
}

// A guess is enough, since what it misses is imported as usual.
void find_import_lines(std::string_view code, std::vector<std::string_view>& lines) {
  for (size_t at = 0;
       (at = code.find("import ", at)) != std::string_view::npos && lines.size() < kMostImportLines;) {
    const size_t begin = code.rfind('\n', at) + 1;
    at = code.find('\n', at);
    const std::string_view line = code.substr(begin, std::min(at - begin, kLongestImportLine));
    lines.push_back(line.substr(0, line.find('#')));
  }
}

uint32_t mode_for(std::string_view bytes) {
  return bytes.starts_with("#!") || bytes.starts_with("\177ELF") ? 0755 : 0644;
}

}  // namespace

Plan::Plan(const Settings& settings, CallSpec& spec)
    : settings_(settings),
      spec_(spec),
      language_(find_language(settings.languages, spec.language).second),
      image_(spec.image.value_or(language_.image.value_or(settings.image))),
      gpu_(spec.gpu ? gpu::parse_mode(*spec.gpu) : language_.gpu),
      file_(language_.file) {
  spec.files.insert(language_.files.begin(), language_.files.end());
  validate(spec);
  take_files(spec);
  if (language_.warm) imports_ = imports();
}

void Plan::take_files(CallSpec& spec) {
  for (auto& [path, bytes] : spec.files)
    files.push_back({{.path = work_path("files", path), .mode = mode_for(bytes)}, std::move(bytes)});
  // The code may well import a main.py that comes with it.
  const auto is_in_the_way = [&](const backend::WorkFile& file) {
    return tree::is_within(file.entry.path, file_);
  };
  for (int tries = 1; std::ranges::any_of(files, is_in_the_way); ++tries)
    file_ = "dsec" + std::to_string(tries) + "_" + language_.file;
  files.push_back({{.path = file_, .mode = 0644}, std::move(spec.code)});
}

std::vector<std::string> Plan::imports() const {
  std::vector<std::string> imports = language_.imports;
  std::vector<std::string_view> lines;
  for (const backend::WorkFile& file : files) {
    if (file.entry.path.ends_with(".py")) find_import_lines(file.bytes, lines);
  }
  // By package, or each choice of its modules would need a pool.
  for (const std::string& module : language_.heavy_imports) {
    const std::string_view package = std::string_view(module).substr(0, module.find('.'));
    if (std::ranges::any_of(lines, [&](std::string_view line) { return has_word(line, package); }))
      imports.push_back(module);
  }
  return imports;
}

Plan::Step Plan::step(const std::shared_ptr<const image::Stack>& images, std::vector<std::string> command,
                      uint64_t memory_mb) const {
  const node::Setting inherited = node::setting_of(images->images.front().defaults);
  for (std::string& word : command) {
    boost::algorithm::ireplace_all(word, "{file}", file_);
    boost::algorithm::ireplace_all(word, "{memory_mb}", std::to_string(memory_mb));
  }
  // insert() keeps what is there, so the strongest come first.
  node::Strings env = spec_.env;
  env.insert(language_.env.begin(), language_.env.end());
  env.insert(inherited.env.begin(), inherited.env.end());
  env.insert({{"PATH", node::kDefaultPath}, {"LANG", "C.UTF-8"}});
  if (gpu_) gpu::add_library_path(env);
  // A compiler may link against the driver, so it has that, though no device.
  return {.lane = {.images = images, .user = inherited.user, .has_gpu = gpu_.has_value()},
          .run = {.program = {std::move(command), std::move(env)},
                  .limits = {.memory_bytes = memory_mb * kMiB},
                  .fetch = spec_.fetch_files}};
}

Plan::Step Plan::compile(const std::shared_ptr<const image::Stack>& images) const {
  uint64_t memory_mb = std::max(kCompilerMemoryMb, settings_.memory_mb);
  for (const Case& one : spec_.cases)
    memory_mb = std::max<uint64_t>(memory_mb, one.memory_limit_mb.value_or(0));
  Step planned = step(images, language_.compile, memory_mb);
  planned.run.limits.processes = kCompilerProcesses;
  planned.run.timeout = spec_.compile_timeout;
  planned.run.builds = true;
  return planned;
}

Plan::Step Plan::run(const std::shared_ptr<const image::Stack>& images, const Case& one) const {
  Step planned = step(images, language_.run, one.memory_limit_mb.value_or(settings_.memory_mb));
  planned.gpu = gpu_;
  backend::Run& run = planned.run;
  run.input = one.input;
  run.timeout = one.timeout;
  run.max_output = one.max_output.value_or(run.max_output);
  run.limits.cpu_cores = one.cpu_cores_limit;
  run.limits.processes = one.pids_limit;
  if (one.disk_limit_mb) run.limits.disk_bytes = *one.disk_limit_mb * kMiB;
  // Python and its imports read their variables as they start.
  if (language_.warm && spec_.env.empty()) planned.lane.warmth = {run.program, imports_};
  return planned;
}

}  // namespace dsec::fncall
