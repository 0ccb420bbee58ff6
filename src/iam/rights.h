#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::iam {

// Their names are public and stored. docs/projects.md says what each allows.
enum class Right : uint8_t {
  sandbox_create,
  sandbox_read,
  sandbox_exec,
  sandbox_download,
  sandbox_upload,
  sandbox_pause,
  sandbox_stop,
  sandbox_fork,
  sandbox_verify,
  sandbox_network,
  log_read,
  job_control,
  fncall_run,
  image_read,
  image_pull,
  image_write,
  image_remove,
  image_export,
  image_share,
  token_create,
  project_read,
  project_manage,
  node_read,
  node_manage,
};

class Rights {
 public:
  constexpr Rights() = default;
  constexpr Rights(std::initializer_list<Right> rights) {
    for (const Right right : rights) bits_ |= uint32_t{1} << static_cast<int>(right);
  }
  static constexpr Rights from_to(Right first, Right last) {
    return of_bits((Rights{last}.bits_ << 1) - Rights{first}.bits_);
  }

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool has(Right right) const { return !(*this & Rights{right}).empty(); }
  constexpr Rights operator&(Rights other) const { return of_bits(bits_ & other.bits_); }
  constexpr Rights operator|(Rights other) const { return of_bits(bits_ | other.bits_); }
  constexpr Rights operator-(Rights other) const { return of_bits(bits_ & ~other.bits_); }
  bool operator==(const Rights&) const = default;

 private:
  static constexpr Rights of_bits(uint32_t bits) {
    Rights rights;
    rights.bits_ = bits;
    return rights;
  }

  uint32_t bits_ = 0;
};

inline constexpr Rights kAllRights = Rights::from_to(Right::sandbox_create, Right::node_manage);
inline constexpr Rights kRightsOnWork = Rights::from_to(Right::sandbox_create, Right::fncall_run);

std::string_view name_of(Right right);

// Each name may also be GROUP.* or *, in any letter case. Throws Code::invalid_argument.
Rights parse_rights(const std::vector<std::string>& names);

// As few as will do. So whoever has all of a group gets those that a later release adds to it.
std::vector<std::string> names_of(Rights rights);
std::string describe(Rights rights);

// What a right is wanted on.
struct Place {
  std::string project;
  std::optional<std::string> job;
  std::optional<std::string> sandbox;
  std::string rollout;      // The attempt whose worker may use that sandbox.
  bool is_any_job = false;  // These two ask whether there is some one for which it is held.
  bool is_any_sandbox = false;

  static Place anywhere_in(std::string project) {
    return {.project = std::move(project), .is_any_job = true, .is_any_sandbox = true};
  }
};

// Rights on a project and all under it. With a job or sandboxes, they are on that project alone, and those on
// work are only on these.
struct Scope {
  std::string project;
  Rights rights;
  std::optional<std::string> job;
  std::vector<std::string> sandboxes;

  bool is_narrow() const { return job || !sandboxes.empty(); }
  Rights at(const Place& place) const;
};

}  // namespace dsec::iam
