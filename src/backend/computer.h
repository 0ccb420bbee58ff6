#pragma once

#include <functional>
#include <optional>
#include <string>

#include "image/disk.h"

namespace dsec::backend {

// What a caller asks of a full VM. What is left out comes from its image, or else is the default.
struct ComputerSpec {
  std::optional<std::string> firmware;
  std::optional<std::string> disk_bus;
  std::optional<std::string> network_card;
  std::optional<std::string> display;
  std::optional<int64_t> screen_width;
  std::optional<int64_t> screen_height;
  std::optional<bool> agent;
  std::optional<int64_t> memory_mb;
  bool cold_boot = false;
  bool wait_for_boot = true;
  double boot_timeout = 300;

  // Gives `visit` the name in the API and in the records, and the place, of every field.
  static void visit_fields(auto& spec, const auto& visit) {
    visit("firmware", spec.firmware);
    visit("disk_bus", spec.disk_bus);
    visit("network_card", spec.network_card);
    visit("display", spec.display);
    visit("screen_width", spec.screen_width);
    visit("screen_height", spec.screen_height);
    visit("agent", spec.agent);
    visit("memory_limit_mb", spec.memory_mb);
    visit("cold_boot", spec.cold_boot);
    visit("wait_for_boot", spec.wait_for_boot);
    visit("boot_timeout", spec.boot_timeout);
  }
  bool operator==(const ComputerSpec&) const = default;
};

// What only a full VM can do. The last three may block.
class Computer {
 public:
  virtual const image::Hardware& hardware() const = 0;
  virtual std::string_view started_by()
      const = 0;  // "boot", "snapshot", "ahead" or "fork". Empty once adopted.

  // Whether its image says which files it began with. Only then can its changes be told.
  virtual bool has_outline() const = 0;

  // Copies the images above the disk into a guest that has booted.
  virtual void lay_images() const = 0;

  // Of a frozen guest. It may go on before the result is called, which stores what an image is made of.
  using Packing =
      std::function<std::pair<std::vector<image::Layer>, image::Heritage>(const image::Defaults&)>;
  virtual Packing begin_packing(bool with_memory, const std::function<bool()>& is_wanted) const = 0;

 protected:
  ~Computer() = default;
};

std::string read_screenshot(int file);  // That a keeper has made.

}  // namespace dsec::backend
