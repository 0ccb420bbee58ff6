#pragma once

#include "backend/lane.h"
#include "fncall/languages.h"
#include "fncall/spec.h"

namespace dsec::fncall {

// What a call comes to, given its language: files, commands, limits and kinds of lane. It is plain data, and
// refers to the spec.
class Plan {
 public:
  struct Step {
    backend::LaneSpec lane;
    backend::Run run;  // Without its files and its GPU.
    std::optional<gpu::Mode> gpu;
  };

  // Throws for a bad call. Takes the spec's code and files.
  Plan(const Settings& settings, CallSpec& spec);

  const std::string& image() const { return image_; }
  bool compiles() const { return !language_.compile.empty(); }
  std::optional<gpu::Mode> gpu() const { return gpu_; }

  Step compile(const std::shared_ptr<const image::Stack>& images) const;
  Step run(const std::shared_ptr<const image::Stack>& images, const Case& one) const;

  backend::WorkFiles files;

 private:
  Step step(const std::shared_ptr<const image::Stack>& images, std::vector<std::string> command,
            uint64_t memory_mb) const;
  void take_files(CallSpec& spec);
  std::vector<std::string> imports() const;

  const Settings& settings_;
  const CallSpec& spec_;
  const Language& language_;
  std::string image_;
  std::optional<gpu::Mode> gpu_;
  std::string file_;
  std::vector<std::string> imports_;
};

}  // namespace dsec::fncall
