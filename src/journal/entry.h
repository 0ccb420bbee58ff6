#pragma once

#include <boost/json/object.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/units.h"

// What a log holds. docs/log.md has the limits and the format.
namespace dsec::journal {

// Of each input and output of one operation.
inline constexpr uint64_t kMostKeptBytes = kMiB;
inline constexpr uint64_t kMostKeyedBytes = 32 * kMiB;

// The beginning of some bytes, and how many there were.
struct Bytes {
  std::string kept;
  uint64_t size = 0;

  static Bytes of(std::string all) {
    const uint64_t count = all.size();
    return {std::move(all), count};
  }
  void add(std::string_view more, uint64_t most_kept);
  bool is_whole() const { return kept.size() == size; }
};

struct Operation {
  std::string name;
  boost::json::object arguments;
  Bytes input;
  std::optional<std::string> key;
  std::string fingerprint;    // Of one with a key, by which a repeat is known.
  std::string call;           // What a client's tries of one call share. They are shown as one entry.
  bool is_first_try = false;  // So it is not that of an earlier entry, whatever its `call`.
  double at = 0;              // Unix seconds.
  uint64_t dropped_arguments = 0;

  std::string take_fingerprint() const;
};

struct Outcome {
  int status = 200;
  Bytes input;    // That was read only as the operation went on.
  Bytes preface;  // This and the next are JSON objects, or empty.
  Bytes result;
  Bytes output;
  Bytes error_output;
  std::optional<Error> error;
  double duration = 0;
  bool is_refusal = false;  // Nothing ran, so its key is free again.

  bool is_whole() const;
};

struct Entry {
  Operation operation;
  std::optional<Outcome> outcome;  // Null while it runs, and if the node died meanwhile.
};

}  // namespace dsec::journal
