#pragma once

#include <set>

#include "docker/visit.h"

namespace dsec::docker {

// A request's JSON object. Clients send every field that they know, so one with an empty value counts as left
// out. Any other must be taken, or is refused by its name.
class Options {
 public:
  Options(json::object object, std::string prefix) : object_(std::move(object)), prefix_(std::move(prefix)) {}

  bool flag(const char* name);
  int64_t number(const char* name);
  std::string text(const char* name);
  json::object object(const char* name);
  json::array array(const char* name);
  Options part(const char* name) { return {object(name), prefix_ + name + '.'}; }
  std::vector<std::string> words(const char* name);  // A list, or one string.
  json::object variables(const char* name);          // From a list of NAME=VALUE.
  std::array<int64_t, 2> terminal_size(const char* name);
  bool has(const char* name) const;  // With anything but null.

  void ignore(std::initializer_list<const char*> names) { taken_.insert(names.begin(), names.end()); }
  void allow(const char* name,
             std::initializer_list<std::string_view> values);  // A text that changes nothing.
  void refuse_others() const;

 private:
  const json::value* take(const char* name, json::kind kind);
  Objection mistyped(const char* name) const;

  json::object object_;
  std::string prefix_;
  std::set<std::string> taken_;
};

int parse_signal(const std::string& text);

}  // namespace dsec::docker
