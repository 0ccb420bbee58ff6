#include "node/exports.h"

#include "image/disk.h"
#include "image/reference.h"
#include "oci/export.h"
#include "oci/push.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr async::Duration kReportInterval = std::chrono::milliseconds(500);

struct Push {
  oci::Job job;
  async::Event over;
  std::optional<Error> error;
};

Task<> run_push(Services& services, const std::function<void()>& work, Push& push) {
  try {
    co_await services.exports.run(work);
  } catch (const std::exception&) {
    push.error = current_error();
  }
  push.over.set();
}

auto stack_to_export(Services& services, const std::vector<std::string>& images) {
  auto stack = services.images.stack(images);
  if (images.size() > 1) image::require_fitting_images(*stack, false);
  return stack;
}

}  // namespace

Task<> export_archive(Services& services, const std::vector<std::string>& images,
                      const std::optional<std::string>& name, async::Output& output,
                      async::Cancellation& cancellation) {
  oci::Job job;
  const async::Cancellation::Hook hook(cancellation, [&] { job.is_cancelled = true; });
  const std::function<void()> work = [&] {
    const auto stack = stack_to_export(services, images);
    std::string tag = name ? image::name_for_new_image(*name) : stack->images[0].name;
    tag.erase(0, tag.size() - image::split_project(tag).rest.size());
    if (tag.find('@') != std::string::npos) tag.clear();
    oci::export_archive(services.images, *stack, tag, job,
                        [&](std::string_view data) { services.loop.block_on(output.write(data)); });
  };
  co_await services.exports.run(work);
}

Task<std::string> push_image(Services& services, const std::vector<std::string>& images,
                             const oci::PullRequest& destination, const ReportProgress& report,
                             async::Cancellation& cancellation) {
  Push push;
  const async::Cancellation::Hook hook(cancellation, [&] { push.job.is_cancelled = true; });
  std::string digest;
  const std::function<void()> work = [&] {
    digest = oci::push(services.images, *stack_to_export(services, images), services.registries, destination,
                       push.job);
  };
  services.loop.spawn(run_push(services, work, push));
  while (!push.over.is_set()) {
    co_await push.over.wait(kReportInterval);
    const oci::Progress progress = push.job.progress();
    try {
      if (!push.over.is_set() && !push.job.is_cancelled) co_await report(progress);
    } catch (const Error&) {
      push.job.is_cancelled = true;
    }
  }
  if (push.error) throw Error(*push.error);
  co_return digest;
}

}  // namespace dsec::node
