#pragma once

#include <memory>
#include <optional>
#include <string>

#include "builder/workshop.h"

namespace dsec::builder {

// A sandbox for the length of one step, as the build's thread sees it: every call blocks.
class StepSandbox {
 public:
  StepSandbox(Workshop& workshop, node::SandboxSpec spec, const Files& image);
  StepSandbox(const StepSandbox&) = delete;
  StepSandbox& operator=(const StepSandbox&) = delete;
  ~StepSandbox();

  void attach_directory(int directory, const std::string& path, bool is_read_only) const;
  wire::Exit run(const node::CommandSpec& command);
  void read_changes(const std::function<void(const image::Source&)>& read);
  Fd network();

  // For the message of a failure: what it could not reach. Empty, or begins with "; ".
  std::string word_on_network();

 private:
  async::Task<> start(const node::SandboxSpec& spec, const backend::Origin& origin);
  async::Task<> run(const node::CommandSpec& command, wire::Exit& exit);
  async::Task<> stop();

  Workshop& workshop_;
  async::Loop& loop_;
  bool has_rules_;
  async::Cancellation never_;  // A cancelled build ends the sandbox.
  std::shared_ptr<const backend::Instance> instance_;

  // Made and destroyed on the loop's thread.
  std::shared_ptr<node::Sandbox> sandbox_;
  std::optional<node::Sandbox::Activity> activity_;
};

}  // namespace dsec::builder
