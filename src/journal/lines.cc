#include "journal/lines.h"

#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <unordered_map>

#include "codec/json.h"

namespace dsec::journal {
namespace {

namespace json = boost::json;

constexpr size_t kBytesAtOnce = 256 * kKiB;

// It may have been cut inside a character, and should still be shown as text.
std::string_view without_split_character(const Bytes& bytes) {
  std::string_view kept = bytes.kept;
  for (int count = 0; count < 4 && !bytes.is_whole() && !kept.empty(); ++count) {
    const auto last = static_cast<unsigned char>(kept.back());
    if (last >= 0x80) kept.remove_suffix(1);
    if ((last & 0xc0) != 0x80) break;
  }
  return kept;
}

json::value result_of(const Outcome& outcome) {
  if (outcome.error || !outcome.preface.is_whole() || !outcome.result.is_whole()) return nullptr;
  json::object result;
  for (const Bytes* const part : {&outcome.preface, &outcome.result}) {
    if (part->size == 0) continue;
    json::value parsed = json::parse(part->kept, {}, codec::kDeepJson);
    for (auto& field : parsed.as_object()) result[field.key()] = std::move(field.value());
  }
  return result;
}

}  // namespace

json::object object_of(const Entry& entry) {
  const Operation& operation = entry.operation;
  json::object object{
      {"number", 0},         {"operation", operation.name},      {"key", nullptr},    {"at", operation.at},
      {"duration", nullptr}, {"arguments", operation.arguments}, {"result", nullptr}, {"error", nullptr}};
  json::object dropped;
  const auto put = [&](const char* name, const Bytes& bytes) {
    const std::string_view shown = without_split_character(bytes);
    codec::put_bytes(object, name, shown);
    if (!bytes.is_whole()) dropped[name] = bytes.size - shown.size();
  };
  if (operation.key) object["key"] = *operation.key;
  if (operation.dropped_arguments > 0) dropped["arguments"] = operation.dropped_arguments;
  const Bytes& input =
      entry.outcome && entry.outcome->input.size > 0 ? entry.outcome->input : operation.input;
  if (input.size > 0) put("input", input);
  if (const std::optional<Outcome>& outcome = entry.outcome) {
    object["duration"] = outcome->duration;
    object["result"] = result_of(*outcome);
    if (outcome->error) object["error"] = codec::object_of(*outcome->error);
    if (!outcome->error && object["result"].is_null())
      dropped["result"] = outcome->preface.size + outcome->result.size;
    if (has_two_outputs(operation.name)) {
      put("stdout", outcome->output);
      put("stderr", outcome->error_output);
    } else if (outcome->output.size > 0) {
      put("output", outcome->output);
    }
  }
  if (!dropped.empty()) object["dropped"] = std::move(dropped);
  return object;
}

Entry entry_from(const json::value& line) try {
  const json::object& object = line.as_object();
  const auto dropped = codec::field_or<std::map<std::string, uint64_t>>(object, "dropped", {});
  const auto dropped_of = [&](const char* name) { return dropped.contains(name) ? dropped.at(name) : 0; };
  const auto take = [&](const char* name) {
    Bytes bytes = Bytes::of(codec::take_bytes(object, name));
    bytes.size += dropped_of(name);
    return bytes;
  };
  const auto given = [&](const char* name) {
    const json::value* const found = object.if_contains(name);
    return found == nullptr || found->is_null() ? nullptr : found;
  };
  Entry entry{{.name = std::string(object.at("operation").as_string()),
               .input = take("input"),
               .dropped_arguments = dropped_of("arguments")}};
  if (given("arguments") != nullptr) entry.operation.arguments = given("arguments")->as_object();
  if (given("duration") == nullptr) return entry;
  Outcome& outcome = entry.outcome.emplace();
  outcome.duration = given("duration")->to_number<double>();
  if (given("error") != nullptr) outcome.error = codec::error_from(*given("error"));
  if (given("result") != nullptr) outcome.result = Bytes::of(json::serialize(given("result")->as_object()));
  outcome.result.size += dropped_of("result");
  outcome.output = take(has_two_outputs(entry.operation.name) ? "stdout" : "output");
  outcome.error_output = take("stderr");
  return entry;
} catch (const std::exception&) {
  throw Error(Code::invalid_argument, "it is not an entry as `dsec log` gives them");
}

bool has_two_outputs(std::string_view operation) {
  return operation == "exec" || operation == "verify" || operation == "read_output";
}

std::string line_for_gap(uint64_t number, std::optional<uint64_t> operations, const std::string& sandbox) {
  json::object object = object_of({{.name = "dropped"}});
  object["number"] = number;
  object["at"] = nullptr;
  object["dropped"].emplace_object()[operations ? "operations" : "logs"] = operations.value_or(1);
  if (!sandbox.empty()) object["sandbox"] = sandbox;
  return codec::to_line(object);
}

std::vector<Place> with_tries_merged(std::vector<Place> places) {
  std::vector<Place> merged;
  std::unordered_map<std::string, size_t> firsts;
  for (Place& place : places) {
    if (place.is_first_try) firsts.erase(place.call);
    const size_t index =
        place.call.empty() ? merged.size() : firsts.emplace(place.call, merged.size()).first->second;
    if (index == merged.size()) {
      merged.push_back(std::move(place));
    } else if (Place& shown = merged[index]; place.has_succeeded || !shown.has_succeeded) {
      place.at = shown.at;
      shown = std::move(place);
    }
  }
  return merged;
}

Lines::Lines(File file, uint64_t size, std::string sandbox)
    : file_(std::move(file)), sandbox_(std::move(sandbox)) {
  File::Survey found = file_.survey(size);
  dropped_ = found.dropped + found.damaged;
  places_ = with_tries_merged(std::move(found.places));
}

std::string Lines::next() {
  std::string text;
  while (next_ < places_.size() && text.size() < kBytesAtOnce) {
    json::object object = object_of(file_.read(places_[next_]));
    object["number"] = ++next_;
    if (!sandbox_.empty()) object["sandbox"] = sandbox_;
    text += codec::to_line(object);
  }
  if (next_ == places_.size() && dropped_ > 0)
    text += line_for_gap(next_ + 1, std::exchange(dropped_, 0), sandbox_);
  return text;
}

}  // namespace dsec::journal
