#include "reward/graders_disk.h"

#include "image/snapshots.h"
#include "reward/keeper.h"
#include "reward/narrower.h"

namespace dsec::reward {

GradersDisk::GradersDisk(node::Services& services, const VerifySpec& spec, const node::Record& record,
                         backend::Origin source, const image::Stack* tests)
    : store_(services.images),
      spec_(spec),
      source_(std::move(source)),
      origin_{stack_with(services, tests), nullptr, source_.given_images()},
      images_(store_.view(source_.stack->volumes)),
      tests_(store_.view(tests_volumes())),
      selection_(spec, record.spec, record.setting().workdir, images_) {
  const std::string workdir = record.setting().workdir;
  review_.images_have_workdir = images_.at(images_.resolve(workdir)).node() != nullptr;
  const std::string cwd = from_directory(workdir, spec.command.cwd.value_or("."));
  review_.keeps_cwd = selection_.kept().covers(images_.resolve(cwd));
  if (const auto& argv = spec.command.argv; !argv.empty() && argv.front().find('/') != std::string::npos)
    review_.keeps_program = selection_.kept().covers(images_.resolve(from_directory(cwd, argv.front())));
}

void GradersDisk::read(const image::Source& changes) {
  if (!source_.snapshot) return keep(changes);
  // A fork's changes are those that it began with too.
  const image::Source narrowed = [&](tree::Sink& sink) {
    Narrower narrower(sink, selection_, spec_);
    changes(narrower);
  };
  source_.snapshot = store_.snapshots().take(narrowed, source_.snapshot.get());
}

backend::Origin GradersDisk::finish(Review& review) {
  if (source_.snapshot)
    keep([&](tree::Sink& sink) { store_.view({source_.snapshot->volume}).send_layer(0, sink); });
  std::vector<image::Volume> volumes = source_.stack->volumes;
  volumes.push_back(origin_.snapshot->volume);
  image::View graded = store_.view(std::move(volumes));
  review = std::move(review_);
  review.missing = selection_.missing_in(graded);
  return origin_;
}

std::shared_ptr<const image::Stack> GradersDisk::stack_with(node::Services& services,
                                                            const image::Stack* tests) const {
  if (tests == nullptr) return source_.stack;
  image::Stack all = *source_.stack;
  all.images.back() = tests->images.front();  // In place of the back end's own, which goes on top again.
  all.contents.back() = tests->contents.front();
  return services.backend.origin_of(all).stack;
}

std::vector<image::Volume> GradersDisk::tests_volumes() const {
  std::vector<image::Volume> volumes = origin_.stack->volumes;
  std::erase_if(volumes,
                [&](const auto& volume) { return !spec_.tests || volume.image != source_.given_images(); });
  return volumes;
}

void GradersDisk::keep(const image::Source& changes) {
  origin_.snapshot = store_.snapshots().take([&](tree::Sink& sink) {
    Keeper keeper(sink, selection_, spec_.drop_steering, images_, tests_, review_);
    Narrower narrower(keeper, selection_, spec_);
    changes(narrower);
    keeper.send_deletions();
  });
}

}  // namespace dsec::reward
