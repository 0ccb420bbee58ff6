#include "cli/pull_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <set>
#include <span>

#include "base/text.h"
#include "base/units.h"
#include "cli/answers.h"
#include "cli/input_file.h"
#include "cli/reconnect.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr size_t kMaxListBytes = 16 * kMiB;
constexpr size_t kMaxNames = 100'000;
constexpr size_t kNamesPerCall = 1000;
constexpr size_t kMaxSentBytes = 512;  // More than any good name has.
constexpr size_t kMaxReported = 100;

struct Entry {
  std::string reference;
  std::string place;  // Such as "list.txt:7: ".
};

void add_list(std::vector<Entry>& entries, const std::string& path) {
  InputFile file(path);
  const std::string& name = file.name();
  std::string text = file.read_rest(kMaxListBytes);
  if (text.find('\0') != std::string::npos)
    throw Error(Code::invalid_argument, name + " is not a list of names in UTF-8: it holds a NUL byte");
  boost::replace_all(text, "\xEF\xBB\xBF", "");  // Also of lists that were joined by cat.
  boost::replace_all(text, "\r\n", "\n");
  std::ranges::replace(text, '\r', '\n');
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    std::string reference = boost::trim_copy(std::string(line.substr(0, line.find('#'))));
    if (reference.empty()) continue;
    if (entries.size() >= kMaxNames) throw Error(Code::limit_exceeded, name + " has over 100,000 names");
    entries.push_back({std::move(reference), file.place(number) + ": "});
  }
}

json::array ask(const Client& client, std::span<const Entry> entries) {
  json::array references;
  // JSON holds only UTF-8. Both changes leave a good name as it is, and a bad one bad.
  for (const Entry& entry : entries)
    references.emplace_back(printable(entry.reference.substr(0, kMaxSentBytes)));
  return call_persistently(client, "POST", "/v1/locate", {{"images", references}}).at("locations").as_array();
}

Location location_of(const json::value& answer) {
  return {text_at(answer, "name"), text_at(answer, "registry")};
}

}  // namespace

std::optional<Location> locate(const Client& client, const std::string& reference) {
  const json::value answer = ask(client, std::array{Entry{reference}}).at(0);
  return answer.as_object().contains("error") ? std::nullopt : std::optional(location_of(answer));
}

std::vector<Location> locate_all(const Client& client, const std::vector<std::string>& references,
                                 const std::optional<std::string>& file) {
  std::vector<Entry> entries;
  entries.reserve(references.size());
  for (const std::string& reference : references) entries.push_back({reference});
  if (file) add_list(entries, *file);

  std::vector<Location> locations;
  std::set<std::string> seen;
  size_t bad = 0;
  for (size_t first = 0; first < entries.size(); first += kNamesPerCall) {
    const auto some = std::span(entries).subspan(first, std::min(kNamesPerCall, entries.size() - first));
    const json::array answers = ask(client, some);
    for (size_t i = 0; i < some.size(); ++i) {
      if (const json::value* const error = answers.at(i).as_object().if_contains("error")) {
        if (++bad <= kMaxReported) report(some[i].place + text_at(*error, "message"));
      } else if (Location location = location_of(answers[i]); seen.insert(location.name).second) {
        locations.push_back(std::move(location));
      }
    }
  }
  if (bad == 0) return locations;
  throw Error(Code::invalid_argument,
              fmt::format("nothing was pulled, because of {} bad name{}", bad, bad == 1 ? "" : "s"));
}

}  // namespace dsec::cli
