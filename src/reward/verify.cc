#include "reward/verify.h"

#include <fmt/format.h>

#include "node/commands.h"
#include "node/file_calls.h"
#include "node/needs.h"
#include "reward/graders_disk.h"

namespace dsec::reward {
namespace {

using async::Task;
using SandboxPointer = std::shared_ptr<node::Sandbox>;

constexpr int64_t kMostKeptFiles = 2'000'000;
constexpr int64_t kMostKeptBytes = int64_t{1} << 40;
constexpr size_t kMostPatterns = 256;
constexpr uint64_t kMostFetchedBytes = 32 * kMiB;

// Whatever the sandbox left on its disk must not get it out of being scored.
Task<Error> blame_for_full_disk(node::Sandbox& sandbox, Error error) {
  const auto instance = sandbox.instance();
  if (error.code() != Code::disk_full || !instance || !instance->is_near_full_disk()) co_return error;
  const bool is_innocent = co_await sandbox.has_written_little();
  if (is_innocent || sandbox.record().end) co_return error;
  co_return Error(Code::limit_exceeded, "the sandbox has filled the node's disk").blamed_on(Fault::sandbox);
}

Task<> require_outline(node::Services& services, node::Sandbox& sandbox) {
  co_await sandbox.wait_until_running(async::kForever);
  if (!sandbox.record().has_agent())
    throw Error(Code::unsupported, "verify needs an agent, and this VM has none");
  const auto instance = sandbox.instance();
  co_await services.image_lookups.run([&] {
    if (instance->computer()->has_outline()) return;
    throw Error(
        Code::unsupported,
        "verify must know which files the disk began with, and pack_diff records that: pack this disk "
        "once, and start from the result");
  });
}

Task<backend::Origin> make_disk(node::Services& services, node::Sandbox& sandbox, const VerifySpec& spec,
                                Review& review, async::Cancellation& cancellation) {
  const backend::Origin source = co_await sandbox.origin();
  if (sandbox.record().spec.computer) co_await require_outline(services, sandbox);
  const node::Record record = sandbox.record();
  if (!spec.keep) require_workdir(record);
  std::shared_ptr<const image::Stack> tests;
  const auto names = spec.tests ? spec.tests->references : std::vector<std::string>();
  if (spec.tests && services.images.nearness(names) != image::Nearness::at_hand)
    tests = co_await services.cold_stacks.get(*spec.tests, cancellation);
  std::optional<GradersDisk> disk;
  co_await services.image_lookups.run([&] {
    if (spec.tests && !tests) tests = services.images.stack(names);
    disk.emplace(services, spec, record, source, tests.get());
  });

  const std::function<void(const image::Source&)> read = [&](const image::Source& changes) {
    disk->read(changes);
  };
  try {
    co_await sandbox.read_changes(read, cancellation);
    backend::Origin origin;
    co_await services.graders_disks.run([&] { origin = disk->finish(review); });
    co_return origin;
  } catch (const Error& error) {
    if (error.code() != Code::limit_exceeded && error.code() != Code::invalid_archive) throw;
    throw Error(Code::limit_exceeded, error.what())
        .within("the changes in and above keep can't be taken, within max_files and max_size")
        .blamed_on(Fault::sandbox);
  }
}

node::SandboxSpec spec_of_grader(const node::Record& source, const VerifySpec& spec) {
  node::SandboxSpec grader = source.spec;
  grader.network_rules = spec.network_rules;
  grader.hide_protected_paths = false;
  grader.labels = {{node::kGraderLabel, source.id}};
  return grader;
}

Task<> await_start(node::Sandbox& grader, const Review& review) {
  try {
    co_await grader.wait_until_running(async::kForever);
    // The tests' image may have a directory of root's there.
    if (!review.images_have_workdir) co_await grader.prepare(true);
  } catch (const Error& error) {
    // The sandbox started with the same user and directory, so its changes took them away.
    if (!node::certain_fault({}, error)) throw error.blamed_on(Fault::sandbox);
    throw;
  }
  grader.commands = 1;  // Its disk is no longer that of the images.
}

// A program or directory under `keep` was the sandbox's to supply.
Error blame_for_command(const Error& error, const Review& review) {
  const bool lacks_program =
      error.code() == Code::command_not_found || error.code() == Code::command_not_executable;
  const bool is_kept =
      (lacks_program && review.keeps_program) || (error.code() == Code::bad_workdir && review.keeps_cwd);
  return is_kept && error.fault() == Fault::request ? error.blamed_on(Fault::sandbox) : error;
}

Task<> fetch_results(node::Services& services, const SandboxPointer& grader, const VerifySpec& spec,
                     Verdict& verdict, async::Cancellation& cancellation) {
  uint64_t room = kMostFetchedBytes;
  for (const std::string& path : spec.fetch) {
    const node::FileSpec file{.path = path, .user = "root", .max_size = room};
    async::CollectedOutput fetched;
    try {
      node::Call call(services, grader, cancellation);
      co_await node::read_file(call, file, fetched);
      room -= std::min<uint64_t>(room, fetched.bytes.size());
      verdict.files[path] = std::move(fetched.bytes);
    } catch (const Error& error) {
      if (error.fault() == Fault::platform || grader->record().end) throw;
      verdict.unfetched[path] = error.what();
    }
  }
}

// A full quota must not keep a rollout from its reward, so each sandbox may have one grader at a time that
// counts as nothing. More take room if there is any, and else wait for that one's place.
class GradersRoom {
 public:
  explicit GradersRoom(node::Sandbox& sandbox) : sandbox_(sandbox), sources_charge_(sandbox.charge) {
    ++sandbox_.gradings;
  }
  GradersRoom(const GradersRoom&) = delete;
  GradersRoom& operator=(const GradersRoom&) = delete;
  ~GradersRoom() { --sandbox_.gradings; }

  Task<> take(node::Services& services) {
    const node::Record& record = sandbox_.record();
    if (sandbox_.gradings > 1)
      charge_ = services.iam.ledger().try_charge({record.owner, record.spec.job},
                                                 node::need_of(record, services.gpus.sharers()));
    if (!charge_) place_ = co_await sandbox_.uncharged_grading.enter();
  }

 private:
  node::Sandbox& sandbox_;
  iam::Ledger::Charge sources_charge_;  // Or to stop the source would leave a grader that nobody pays for.
  iam::Ledger::Charge charge_;
  async::Turnstile::Place place_;
};

Task<Verdict> grade(node::Node& node, node::Services& services, SandboxPointer sandbox,
                    const VerifySpec& spec, async::Output& output, async::Output& error_output,
                    async::Cancellation& cancellation) {
  GradersRoom room(*sandbox);
  co_await room.take(services);
  if (cancellation.is_requested()) throw async::client_hung_up();
  Verdict verdict;
  backend::Origin origin = co_await make_disk(services, *sandbox, spec, verdict.review, cancellation);
  const node::SandboxSpec graders_spec = spec_of_grader(sandbox->record(), spec);
  const node::Reach reach{sandbox->record().rollout, spec.is_by_worker};
  const SandboxPointer grader = co_await node.begin_transient(graders_spec, sandbox->record().owner, origin,
                                                              reach, sandbox->record().gpu_device);
  origin = {};
  const node::Sandbox::Activity grading(*grader);
  const auto dismiss = [&] { grader->end(node::EndReason::requested, "its grading was over"); };
  const async::Cancellation::Hook hook(cancellation, dismiss);
  try {
    if (cancellation.is_requested()) throw async::client_hung_up();
    co_await await_start(*grader, verdict.review);
    node::Call call(services, grader, cancellation);
    verdict.exit = co_await node::run_command(call, spec.command, nullptr, output, error_output);
    co_await fetch_results(services, grader, spec, verdict, cancellation);
  } catch (const std::exception&) {
    dismiss();
    throw blame_for_command(current_error(), verdict.review);
  }
  dismiss();
  co_return verdict;
}

}  // namespace

void validate(const VerifySpec& spec) {
  node::validate(spec.command);
  const auto keep = spec.keep.value_or(std::vector<std::string>());
  if (std::max({keep.size(), spec.steering.size(), spec.fetch.size()}) > kMostPatterns)
    throw Error(Code::limit_exceeded, "keep, steering and fetch hold at most 256 entries each");
  tree::Patterns::of_absolute("keep", keep);
  if (!keep.empty() && std::ranges::all_of(keep, [](const auto& each) { return each.starts_with('!'); }))
    throw Error(Code::invalid_argument, "keep has only exceptions; put the paths to keep before them");
  tree::Patterns::of_absolute("steering", spec.steering);
  for (const std::string& path : spec.fetch) node::validate(node::FileSpec{path});
  if (spec.max_files < 1 || spec.max_files > kMostKeptFiles || spec.max_size < 0 ||
      spec.max_size > kMostKeptBytes) {
    throw Error(Code::invalid_argument,
                fmt::format("max_files must be from 1 to {}, and max_size from 0 to {}", kMostKeptFiles,
                            kMostKeptBytes));
  }
}

void require_workdir(const node::Record& record) {
  if (record.setting().workdir != "/") return;
  throw Error(
      Code::invalid_argument,
      "verify must know where the work is: give the sandbox a workdir, or say in keep which paths hold it");
}

Task<Verdict> verify(node::Node& node, node::Services& services, const std::string& id,
                     const VerifySpec& spec, async::Output& output, async::Output& error_output,
                     async::Cancellation& cancellation) {
  validate(spec);
  const SandboxPointer sandbox = co_await node.require_live(id);
  // Or each grader would bring room for one more.
  if (sandbox->record().is_grader()) throw Error(Code::invalid_argument, "a grader can't be graded");
  const node::Sandbox::Activity activity(*sandbox);
  std::optional<Error> failure;
  try {
    co_return co_await grade(node, services, sandbox, spec, output, error_output, cancellation);
  } catch (const Error& error) {
    failure = error;
  }
  const Error blamed = co_await blame_for_full_disk(*sandbox, *failure);
  throw Error(blamed);
}

}  // namespace dsec::reward
