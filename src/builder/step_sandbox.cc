#include "builder/step_sandbox.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/json/parse.hpp>
#include <set>

#include "base/on_failure.h"
#include "image/reference.h"
#include "node/commands.h"

namespace dsec::builder {
namespace {

using async::Task;

constexpr size_t kMostRefusalsNamed = 5;

}  // namespace

StepSandbox::StepSandbox(Workshop& workshop, node::SandboxSpec spec, const Files& image)
    : workshop_(workshop), loop_(workshop.services().loop), has_rules_(!spec.network_rules.empty()) {
  spec.container_image = image::split_project(workshop.spec.images.at(0).name).rest;
  spec.labels["dsec.build"] = spec.container_image;
  const backend::Origin origin{workshop.services().backend.origin_of(*image.stack).stack, image.snapshot};
  const OnFailure undo([this] { loop_.block_on(stop()); });
  loop_.block_on(start(spec, origin));
}

StepSandbox::~StepSandbox() {
  instance_.reset();
  loop_.block_on(stop());
}

Task<> StepSandbox::start(const node::SandboxSpec& spec, const backend::Origin& origin) {
  const node::Reach reach;
  sandbox_ = co_await workshop_.facilities.node.begin_transient(spec, workshop_.spec.owner, origin, reach);
  activity_.emplace(*sandbox_);
  workshop_.sandbox = sandbox_;
  workshop_.check();
  co_await sandbox_->wait_until_running(async::kForever);
  instance_ = sandbox_->instance();
}

Task<> StepSandbox::stop() {
  if (!sandbox_) co_return;
  sandbox_->end(node::EndReason::requested, "its step of a build was over");
  co_await sandbox_->wait_until_gone();
  activity_.reset();
  sandbox_.reset();
}

void StepSandbox::attach_directory(int directory, const std::string& path, bool is_read_only) const {
  instance_->attach_directory(directory, path, is_read_only);
}

Task<> StepSandbox::run(const node::CommandSpec& command, wire::Exit& exit) {
  node::Call call(workshop_.services(), sandbox_, never_);
  exit = co_await node::run_command(call, command, nullptr, workshop_.output(), workshop_.output());
}

wire::Exit StepSandbox::run(const node::CommandSpec& command) {
  wire::Exit exit;
  loop_.block_on(run(command, exit));
  return exit;
}

void StepSandbox::read_changes(const std::function<void(const image::Source&)>& read) {
  loop_.block_on(sandbox_->read_changes(read, never_));
}

Fd StepSandbox::network() { return loop_.block_on(sandbox_->link.borrow_namespace(*instance_)); }

std::string StepSandbox::word_on_network() {
  if (!has_rules_) return "; it had no network, in case it needed one";
  const boost::json::value refusals = boost::json::parse(loop_.block_on(sandbox_->link.refusals()));
  std::set<std::string> hosts;
  for (const boost::json::value& refusal : refusals.as_array()) {
    if (hosts.size() < kMostRefusalsNamed && refusal.at("cause") == "rules")
      hosts.emplace(refusal.at("host").as_string());
  }
  return hosts.empty() ? "" : fmt::format("; the network rules kept it from {}", fmt::join(hosts, ", "));
}

}  // namespace dsec::builder
