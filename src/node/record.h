#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "base/clock.h"
#include "base/error.h"
#include "iam/records.h"
#include "node/course.h"
#include "node/setting.h"
#include "node/spec.h"
#include "node/start.h"
#include "node/wanted_images.h"

namespace dsec::node {

enum class State { creating, running, paused, stopping, stopped, failed };
enum class EndReason { requested, idle, cancelled, lost, crashed, expired };

// These names are public, and stored.
inline constexpr auto kEndReasons =
    std::to_array<std::string_view>({"requested", "idle", "cancelled", "lost", "crashed", "expired"});
std::string_view name_of(State state);
std::string_view name_of(EndReason reason);
EndReason end_reason_named(std::string_view name);

struct End {
  EndReason reason;
  std::string message;
  double at = 0;  // Unix seconds.

  // Of its whole life. Null if it never ran, or ended while no node was there.
  std::optional<uint64_t> peak_memory_bytes;
  std::optional<double> cpu_seconds;

  bool is_failure() const { return reason == EndReason::lost || reason == EndReason::crashed; }
  State final_state() const { return is_failure() ? State::failed : State::stopped; }
};

struct Network {
  net::Rules rules;
  bool is_linked = false;           // It stays so, whatever its rules become.
  std::vector<std::string> grants;  // What the rules meant when they were set.

  bool names_a_sandbox() const;
};

// What stays known of a sandbox's doings after its end, as two JSON lists.
struct Evidence {
  std::string refusals = "[]";
  std::string findings = "[]";

  bool operator==(const Evidence&) const = default;
};

constexpr const char* kGraderLabel = "dsec.verify";  // Its value is the id of the sandbox that is graded.

// Whose sandboxes new rules may name, beside those of no rollout.
struct Reach {
  std::string rollout;
  bool is_only_that = false;  // As for a worker's rules.
};

// What the node stores of a sandbox.
struct Record {
  std::string id;
  SandboxSpec spec;  // As it was asked for.
  iam::Owner owner;
  WantedImages
      images;  // What the spec's names meant to its owner. Only its start needs them, so they are not stored.
  std::vector<std::string> image_digests;
  double created_at = 0;
  std::optional<Start> start;  // On this node. Null for one that an older release made.
  std::optional<End> end;

  // Of the base image that it started with, which may since have been removed.
  Setting inherited;
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;

  Network network;
  Course course;
  std::optional<std::string> forked_from;
  std::optional<std::string> gpu_device;    // The name of the one that it was given.
  std::optional<image::Hardware> hardware;  // These two of a full VM that has started.
  std::string started_by;
  std::string rollout;  // The attempt that it belongs to, if any.
  bool is_worker = false;
  bool has_quotas_cores = false;  // Its limit on the CPU was not asked for.
  bool is_transient = false;  // It is never stored, so a node that finds the sandbox at its start removes it.

  bool is_grader() const { return is_transient && spec.labels.contains(kGraderLabel); }
  iam::Place place() const { return {owner.project, spec.job, id, is_worker ? "" : rollout}; }
  std::vector<std::string> with_own_grants(std::vector<std::string> grants) const;
  bool has_agent() const { return !hardware || hardware->agent; }
  bool was_cancelled() const { return end && end->reason == EndReason::cancelled; }
  void inherit(const image::Defaults& defaults);
  Setting setting() const { return settle(spec, inherited); }
};

struct SandboxInfo {
  Record record;
  State state = State::creating;
  std::optional<backend::Usage> usage;
  std::optional<uint64_t> reclaimed_bytes;  // By the pause that it is in.
  std::optional<double> seconds_since_pause;
  std::string node;  // The id of the one that has it now.
  size_t calls = 0;  // In progress, of those that count as activity.
};

// What a search tells of a sandbox.
struct Summary {
  std::string id;
  State state = State::creating;
  std::string backend;
  std::string container_image;
  std::optional<std::string> workspace;
  std::string project;
  std::optional<std::string> job;
  Strings labels;
  double created_at = 0;
  std::optional<End> end;
  std::optional<uint64_t> memory_bytes;
  std::optional<double> cpu_cores;  // In use of late.
};

struct Filter {
  std::string project;
  bool with_subprojects = false;
  std::optional<std::string> job;
  std::vector<std::pair<std::string, std::string>> labels;
  std::optional<std::string> rollout;

  bool matches(const Record& record) const;
};

double booted_at();

// For a record that has an end.
SandboxInfo info_of_ended(Record record, std::string node);
Error error_of_ended(const Record& record);

Error agent_died(const Record& record);

}  // namespace dsec::node
