#pragma once

#include "journal/file.h"

// A log as users read it. docs/log.md has the fields.
namespace dsec::journal {

boost::json::object object_of(const Entry& entry);

// Throws Code::invalid_argument. Of what was dropped it has only the sizes.
Entry entry_from(const boost::json::value& line);

bool has_two_outputs(std::string_view operation);

// For so many operations that have no entry, or with null for a whole log that has gone.
std::string line_for_gap(uint64_t number, std::optional<uint64_t> operations, const std::string& sandbox);

// The tries of one call stand where the first did, and show the last that succeeded, or else the last.
std::vector<Place> with_tries_merged(std::vector<Place> places);

// The first `size` bytes of a file, as JSON Lines. Its calls block.
class Lines {
 public:
  Lines(File file, uint64_t size, std::string sandbox);

  bool is_over() const { return next_ == places_.size() && dropped_ == 0; }
  std::string next();  // Some whole lines.

 private:
  File file_;
  std::string sandbox_;
  std::vector<Place> places_;
  size_t next_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace dsec::journal
