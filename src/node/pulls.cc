#include "node/pulls.h"

#include <spdlog/spdlog.h>

#include "async/turnstile.h"
#include "base/on_exit.h"
#include "base/text.h"
#include "node/services.h"
#include "oci/platform.h"
#include "oci/puller.h"

namespace dsec::node {
namespace {

using async::Clock;
using async::Task;
using namespace std::chrono_literals;

constexpr size_t kAtOnce = 8;  // For callers, and as many again for creations, which so wait behind no list.
constexpr size_t kMostPulls = 4096;
constexpr async::Duration kReportInterval = 200ms;
constexpr async::Duration kLongestSilence = 5s;
constexpr async::Duration kFailureStands = 5s;

struct Pull {
  std::string key;
  oci::Remote remote;
  oci::PullRequest request;
  oci::Job job;
  size_t callers = 0;
  bool is_for_creation = false;
  async::Event over;
  oci::Pulled result;
  std::optional<Error> error;
};

struct Failure {
  Error error;
  Clock::time_point until;
};

}  // namespace

class Pulls::Impl {
 public:
  explicit Impl(Services& services) : services_(services), puller_(services.images, services.registries) {}

  Task<oci::Pulled> pull(const oci::PullRequest& request, const ReportProgress& report,
                         async::Cancellation& cancellation) {
    for (;;) {
      const std::shared_ptr<Pull> pull = join(request, false);
      co_await follow(*pull, report, cancellation);
      if (!pull->error) co_return pull->result;
      if (!may_differ(*pull, request)) throw Error(*pull->error);
    }
  }

  Task<> pull_missing(const std::string& reference, const image::Maker& maker) {
    const oci::PullRequest request{.image = reference, .maker = maker};
    for (;;) {
      const auto failure = failures_.find(reference);
      if (failure != failures_.end() && Clock::now() < failure->second.until)
        throw Error(failure->second.error);
      const std::shared_ptr<Pull> pull = join(request, true);
      co_await pull->over.wait();
      if (!pull->error) co_return;
      if (may_differ(*pull, request)) continue;
      if (pull->error->code() == Code::quota_exceeded)
        throw Error(*pull->error);  // The next caller's may differ.
      std::erase_if(failures_, [now = Clock::now()](const auto& entry) { return entry.second.until <= now; });
      failures_.try_emplace(reference, Failure{*pull->error, Clock::now() + kFailureStands});
      throw Error(*pull->error);
    }
  }

 private:
  // Someone else's login was refused, or their quota had no room.
  static bool may_differ(const Pull& failed, const oci::PullRequest& request) {
    const Code code = failed.error->code();
    if (code == Code::quota_exceeded) return failed.request.maker.principals != request.maker.principals;
    return failed.request.credentials != request.credentials &&
           (code == Code::registry_denied || code == Code::image_not_found);
  }

  oci::Remote locate(const std::string& reference) const {
    if (auto remote = oci::locate(reference, services_.registries.default_registry))
      return std::move(*remote);
    throw Error(Code::invalid_argument,
                quote(reference) + (oci::locate(reference, oci::kDockerHub)
                                        ? " names no registry, and this node has no [images] default_registry"
                                        : " is a digest alone; a pull needs NAME@DIGEST"));
  }

  std::shared_ptr<Pull> join(const oci::PullRequest& request, bool is_for_creation) {
    oci::Remote remote = locate(request.image);
    const std::string key = request.maker.realm + remote.name + " " +
                            oci::parse_platform(request.platform).text() + (request.force ? " forced" : "");
    if (!pulls_.contains(key)) {
      if (unfinished_ >= kMostPulls) throw Error(Code::overloaded, "4096 pulls are waiting on this node");
      auto pull = pulls_[key] = std::make_shared<Pull>(key, std::move(remote), request);
      pull->job.may_replace = false;
      ++unfinished_;
      services_.loop.spawn(run(pull, is_for_creation ? creations_turns_ : callers_turns_));
    }
    const std::shared_ptr<Pull> pull = pulls_[key];
    if (is_for_creation) {
      pull->is_for_creation = true;
    } else if (request.may_replace) {
      pull->job.may_replace = true;
    }
    return pull;
  }

  Task<> follow(Pull& pull, const ReportProgress& report, async::Cancellation& cancellation) {
    ++pull.callers;
    const OnExit leave([&] {
      if (--pull.callers > 0 || pull.is_for_creation) return;
      pull.job.is_cancelled = true;
      forget(pull);
    });
    oci::Progress reported;
    for (auto reported_at = Clock::now(); !pull.over.is_set();) {
      co_await pull.over.wait(kReportInterval);
      if (cancellation.is_requested()) throw async::client_hung_up();
      const oci::Progress progress = pull.job.progress();
      if (pull.error || (progress == reported && Clock::now() - reported_at < kLongestSilence)) continue;
      reported = progress;
      reported_at = Clock::now();
      co_await report(reported);
    }
  }

  Task<> run(std::shared_ptr<Pull> pull, async::Turnstile& turns) {
    const std::function<void()> work = [&] {
      const std::stop_callback on_stop(services_.stopping.get_token(),
                                       [&] { pull->job.is_cancelled = true; });
      pull->result = puller_.pull(pull->remote, pull->request, pull->job);
      if (!pull->result.is_new) return;
      spdlog::info("pulled {}", pull->remote.text());
      services_.backend.release_removed_images();  // The name may have belonged to another image.
    };
    try {
      co_await async::yield();  // Lets join() say what the pull is for.
      const async::Turnstile::Place place = co_await turns.enter();
      co_await threads_.run(work);
    } catch (const std::exception&) {
      const Error error = services_.stopping.stop_requested()
                              ? Error(Code::unavailable, "the node is stopping")
                              : current_error();
      pull->error = error.within("pull " + pull->remote.text());
    }
    --unfinished_;
    forget(*pull);
    pull->over.set();
  }

  void forget(const Pull& pull) {
    const auto found = pulls_.find(pull.key);
    if (found != pulls_.end() && found->second.get() == &pull) pulls_.erase(found);
  }

  Services& services_;
  oci::Puller puller_;
  std::map<std::string, std::shared_ptr<Pull>> pulls_;  // Those that can be joined, by name and platform.
  std::map<std::string, Failure> failures_;
  size_t unfinished_ = 0;
  async::Turnstile callers_turns_{kAtOnce};
  async::Turnstile creations_turns_{kAtOnce};
  async::Pool threads_{2 * kAtOnce};
};

Pulls::Pulls(Services& services) : impl_(std::make_unique<Impl>(services)) {}
Pulls::~Pulls() = default;

Task<oci::Pulled> Pulls::pull(const oci::PullRequest& request, const ReportProgress& report,
                              async::Cancellation& cancellation) {
  return impl_->pull(request, report, cancellation);
}
Task<> Pulls::pull_missing(const std::string& reference, const image::Maker& maker) {
  return impl_->pull_missing(reference, maker);
}

Error as_failure_to_find(const Error& error, const std::string& reference) {
  const bool is_denied = error.code() == Code::registry_denied && error.fault() == Fault::request;
  if (!is_denied || oci::locate(reference, "")) return error;
  return Error(Code::image_not_found, error.what()).within("there is no image " + quote(reference));
}

Task<oci::Pulled> pull_image(Services& services, const oci::PullRequest& request,
                             const ReportProgress& report, async::Cancellation& cancellation) {
  return services.pulls.pull(request, report, cancellation);
}

}  // namespace dsec::node
