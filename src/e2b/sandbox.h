#pragma once

#include "e2b/visit.h"

namespace dsec::e2b {

inline constexpr int64_t kDefaultTimeout = 300;

// What E2B knows of a sandbox and dsec doesn't. It is kept in a note.
struct Terms {
  std::string template_name;
  int64_t timeout = kDefaultTimeout;  // As at its creation.
  bool pauses = false;                // At its timeout.
  bool resumes_itself = false;
  bool has_internet = true;

  static constexpr const char* kNote = "e2b";
  std::string encode() const;
};

// A view of dsec's description of one.
class Sandbox {
 public:
  explicit Sandbox(json::object description);

  bool is_e2bs() const { return !note(Terms::kNote).empty(); }  // Or was it made another way?
  bool is_live() const;
  bool is_paused() const { return text("state") == "paused"; }
  std::string id() const { return text("id"); }
  double created_at() const { return info.at("created_at").to_number<double>(); }
  std::optional<double> deadline() const;
  int64_t cores() const;
  std::string text(std::string_view field) const;
  std::string note(std::string_view name) const { return text_at(info.at("notes"), name); }

  json::object as_connection(const std::string& token) const;  // What a client needs to reach it.
  json::object as_detail() const;

  json::object info;
  Terms terms;
};

// The visit's subject. They throw if it has ended.
Task<Sandbox> find_sandbox(Visit& visit);
Task<Sandbox> find_running(Visit& visit);  // A paused one counts only if it resumes itself.

Task<> set_timeout(Visit& visit, const Sandbox& sandbox, int64_t seconds);
Task<> resume(Visit& visit, const Sandbox& sandbox, int64_t timeout);

Task<> keep_note(Visit& visit, std::string name, std::string text);

int64_t take_timeout(Fields& fields);

}  // namespace dsec::e2b
