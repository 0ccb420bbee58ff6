#include "docker/options.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <csignal>
#include <cstring>

#include "base/signals.h"
#include "base/text.h"

namespace dsec::docker {
namespace {

constexpr auto kAdvice = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Binds", "a sandbox sees no file of a host; use `docker cp`, or put the files into an image"},
    {"Mounts", "a sandbox sees no file of a host; use `docker cp`, or put the files into an image"},
    {"Privileged", "for a kernel of its own, use --runtime=microvm"},
    {"CpusetCpus", "give --cpus, and dsec chooses the cores"},
});

bool is_empty(const json::value& value) {
  if (value.is_array()) return std::ranges::all_of(value.get_array(), is_empty);
  if (value.is_object())
    return std::ranges::all_of(value.get_object(), [](const auto& field) { return is_empty(field.value()); });
  return value.is_null() || value == false || value == 0 || value == "";
}

}  // namespace

Objection Options::mistyped(const char* name) const {
  return {400, prefix_ + name + " has a value of the wrong type"};
}

bool Options::has(const char* name) const { return object_.contains(name) && !object_.at(name).is_null(); }

const json::value* Options::take(const char* name, json::kind kind) {
  taken_.insert(name);
  if (!has(name)) return nullptr;
  if (object_.at(name).kind() != kind) throw mistyped(name);
  return &object_.at(name);
}

bool Options::flag(const char* name) {
  const json::value* const value = take(name, json::kind::bool_);
  return value != nullptr && value->get_bool();
}

int64_t Options::number(const char* name) {
  const json::value* const value = take(name, json::kind::int64);
  return value != nullptr ? value->get_int64() : 0;
}

std::string Options::text(const char* name) {
  const json::value* const value = take(name, json::kind::string);
  return value != nullptr ? std::string(value->get_string()) : "";
}

json::object Options::object(const char* name) {
  const json::value* const value = take(name, json::kind::object);
  return value != nullptr ? value->get_object() : json::object();
}

json::array Options::array(const char* name) {
  const json::value* const value = take(name, json::kind::array);
  return value != nullptr ? value->get_array() : json::array();
}

std::vector<std::string> Options::words(const char* name) {
  if (has(name) && object_.at(name).is_string()) return {text(name)};
  std::vector<std::string> found;
  for (const json::value& word : array(name)) {
    if (!word.is_string()) throw mistyped(name);
    found.emplace_back(word.get_string());
  }
  return found;
}

// The CLI passes a bare name for a variable that it was to hand on, and doesn't have.
json::object Options::variables(const char* name) {
  json::object found;
  for (const std::string& pair : words(name)) {
    if (const size_t equals = pair.find('='); equals != std::string::npos)
      found[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return found;
}

std::array<int64_t, 2> Options::terminal_size(const char* name) {
  const json::array size = array(name);
  if (size.empty()) return {};
  if (size.size() != 2 || !size[0].is_int64() || !size[1].is_int64()) throw mistyped(name);
  return {size[0].get_int64(), size[1].get_int64()};
}

void Options::allow(const char* name, std::initializer_list<std::string_view> values) {
  const std::string value = text(name);
  if (!value.empty() && std::ranges::count(values, value) == 0)
    throw unsupported(prefix_ + name + " = " + quote(value));
}

void Options::refuse_others() const {
  for (const auto& [name, value] : object_) {
    if (taken_.contains(name) || is_empty(value)) continue;
    const auto* const advice =
        std::ranges::find(kAdvice, std::string_view(name), &decltype(kAdvice)::value_type::first);
    throw unsupported(quote(prefix_ + std::string(name)), advice != kAdvice.end() ? advice->second : "");
  }
}

int parse_signal(const std::string& text) {
  if (const std::optional<int> number = signal_named(text)) return *number;
  throw Objection(400, "invalid signal: " + quote(text));
}

}  // namespace dsec::docker
