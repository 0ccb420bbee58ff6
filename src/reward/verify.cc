#include "reward/verify.h"

#include <fmt/format.h>

#include "image/snapshots.h"
#include "node/commands.h"
#include "node/file_calls.h"
#include "reward/keeper.h"
#include "reward/narrower.h"

namespace dsec::reward {
namespace {

using async::Task;
using SandboxPointer = std::shared_ptr<node::Sandbox>;

constexpr int64_t kMostKeptFiles = 2'000'000;
constexpr int64_t kMostKeptBytes = int64_t{1} << 40;
constexpr size_t kMostPatterns = 256;
constexpr uint64_t kMostFetchedBytes = 32 * kMiB;
constexpr std::chrono::seconds kDiskSurveyPatience(60);

void validate(const VerifySpec& spec) {
  node::validate(spec.command);
  const auto keep = spec.keep.value_or(std::vector<std::string>());
  if (std::max({keep.size(), spec.steering.size(), spec.fetch.size()}) > kMostPatterns)
    throw Error(Code::limit_exceeded, "keep, steering and fetch hold at most 256 entries each");
  tree::Patterns::of_absolute("keep", keep);
  tree::Patterns::of_absolute("steering", spec.steering);
  for (const std::string& path : spec.fetch) node::validate(node::FileSpec{path});
  if (spec.max_files < 1 || spec.max_files > kMostKeptFiles || spec.max_size < 0 ||
      spec.max_size > kMostKeptBytes) {
    throw Error(Code::invalid_argument,
                fmt::format("max_files must be from 1 to {}, and max_size from 0 to {}", kMostKeptFiles,
                            kMostKeptBytes));
  }
}

// The disk of a grader: the sandbox's images, its kept changes, and the tests.
class GradersDisk {
 public:
  GradersDisk(node::Services& services, const VerifySpec& spec, const node::Record& record,
              backend::Origin source, const image::Stack* tests)
      : store_(services.images),
        spec_(spec),
        source_(std::move(source)),
        origin_{stack_with(services, tests), nullptr, source_.given_images()},
        images_(store_.view(source_.stack->volumes)),
        tests_(store_.view(tests_volumes())),
        selection_(spec, record.spec, record.setting().workdir, images_) {}

  // Only this needs the sandbox to stand still.
  void read(const image::Source& changes) {
    if (!source_.snapshot) return keep(changes);
    // A fork's changes are those that it began with too.
    const image::Source narrowed = [&](tree::Sink& sink) {
      Narrower narrower(sink, selection_, spec_);
      changes(narrower);
    };
    source_.snapshot = store_.snapshots().take(narrowed, source_.snapshot.get());
  }

  backend::Origin finish(Review& review) {
    if (source_.snapshot)
      keep([&](tree::Sink& sink) { store_.view({source_.snapshot->volume}).send_layer(0, sink); });
    std::vector<image::Volume> volumes = source_.stack->volumes;
    volumes.push_back(origin_.snapshot->volume);
    image::View graded = store_.view(std::move(volumes));
    review = std::move(review_);
    review.missing = selection_.missing_in(graded);
    return origin_;
  }

 private:
  std::shared_ptr<const image::Stack> stack_with(node::Services& services, const image::Stack* tests) const {
    if (tests == nullptr) return source_.stack;
    image::Stack all = *source_.stack;
    all.images.back() = tests->images.front();  // In place of the back end's own, which goes on top again.
    all.contents.back() = tests->contents.front();
    return services.backend.origin_of(all).stack;
  }

  std::vector<image::Volume> tests_volumes() const {
    std::vector<image::Volume> volumes = origin_.stack->volumes;
    std::erase_if(volumes,
                  [&](const auto& volume) { return !spec_.tests || volume.image != source_.given_images(); });
    return volumes;
  }

  void keep(const image::Source& changes) {
    origin_.snapshot = store_.snapshots().take([&](tree::Sink& sink) {
      Keeper keeper(sink, selection_, spec_.drop_steering, images_, tests_, review_);
      Narrower narrower(keeper, selection_, spec_);
      changes(narrower);
      keeper.send_deletions();
    });
  }

  image::Store& store_;
  const VerifySpec& spec_;
  backend::Origin source_;
  backend::Origin origin_;
  image::View images_;
  image::View tests_;
  Selection selection_;
  Review review_;
};

// Whatever the sandbox left on its disk must not get it out of being scored.
Task<Error> blame_for_reading(node::Services& services, node::Sandbox& sandbox, Error error) {
  if (error.code() == Code::limit_exceeded || error.code() == Code::invalid_archive) {
    co_return Error(Code::limit_exceeded, error.what())
        .within("the changes in and above keep are past max_files, max_size or what a layer holds")
        .blamed_on(Fault::sandbox);
  }
  const auto instance = sandbox.instance();
  if (error.code() != Code::disk_full || !instance || !instance->is_near_full_disk()) co_return error;
  co_await sandbox.survey_disk(kDiskSurveyPatience);
  bool is_innocent = true;
  co_await services.inquiries.run([&] { is_innocent = instance->has_written_little(); });
  if (is_innocent) co_return error;
  co_return Error(Code::limit_exceeded, "the sandbox has filled the node's disk").blamed_on(Fault::sandbox);
}

Task<backend::Origin> make_disk(node::Services& services, node::Sandbox& sandbox, const VerifySpec& spec,
                                Review& review, async::Cancellation& cancellation) {
  const backend::Origin source = co_await sandbox.origin();
  const node::Record record = sandbox.record();
  if (!spec.keep && record.setting().workdir == "/")
    throw Error(Code::invalid_argument,
                "the sandbox has no workdir, so say in keep which paths hold its work");
  std::shared_ptr<const image::Stack> tests;
  std::vector<std::string> names;
  if (spec.tests) names.push_back(*spec.tests);
  if (spec.tests && services.images.nearness(names) != image::Nearness::at_hand)
    tests = co_await services.cold_stacks.get(names, cancellation);
  std::optional<GradersDisk> disk;
  co_await services.image_lookups.run([&] {
    if (spec.tests && !tests) tests = services.images.stack(names);
    disk.emplace(services, spec, record, source, tests.get());
  });

  const std::function<void(const image::Source&)> read = [&](const image::Source& changes) {
    disk->read(changes);
  };
  std::optional<Error> failure;
  try {
    co_await sandbox.read_changes(read, cancellation);
    backend::Origin origin;
    co_await services.imports.run([&] { origin = disk->finish(review); });
    co_return origin;
  } catch (const Error& error) {
    failure = error;
  }
  const Error blamed = co_await blame_for_reading(services, sandbox, *failure);
  throw Error(blamed);
}

node::SandboxSpec spec_of_grader(const node::Record& source, const VerifySpec& spec) {
  node::SandboxSpec grader = source.spec;
  grader.network_rules = spec.network_rules;
  grader.hide_protected_paths = false;
  grader.labels = {{node::kGraderLabel, source.id}};
  return grader;
}

Task<> await_start(node::Sandbox& grader) {
  try {
    co_await grader.wait_until_running(async::kForever);
  } catch (const Error& error) {
    // The sandbox started with the same user and directory, so its changes took them away.
    const bool is_its_doing = error.code() == Code::unknown_user || error.code() == Code::bad_workdir ||
                              error.code() == Code::file_error;
    if (is_its_doing) throw error.blamed_on(Fault::sandbox);
    throw;
  }
  grader.commands = 1;  // Its disk is no longer that of the images.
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

}  // namespace

Task<Verdict> verify(node::Node& node, node::Services& services, const std::string& id,
                     const VerifySpec& spec, async::Output& output, async::Output& error_output,
                     async::Cancellation& cancellation) {
  validate(spec);
  const SandboxPointer sandbox = co_await node.require_live(id);
  const node::Sandbox::Activity activity(*sandbox);
  Verdict verdict;
  backend::Origin origin = co_await make_disk(services, *sandbox, spec, verdict.review, cancellation);
  const node::SandboxSpec graders_spec = spec_of_grader(sandbox->record(), spec);
  const SandboxPointer grader = co_await node.begin_transient(graders_spec, origin);
  origin = {};
  const node::Sandbox::Activity grading(*grader);
  const auto dismiss = [&] { grader->end(node::EndReason::requested, "its grading was over"); };
  const async::Cancellation::Hook hook(cancellation, dismiss);
  try {
    if (cancellation.is_requested()) throw async::client_hung_up();
    co_await await_start(*grader);
    node::Call call(services, grader, cancellation);
    verdict.exit = co_await node::run_command(call, spec.command, nullptr, output, error_output);
    co_await fetch_results(services, grader, spec, verdict, cancellation);
  } catch (const std::exception&) {
    dismiss();
    throw;
  }
  dismiss();
  co_return verdict;
}

}  // namespace dsec::reward
