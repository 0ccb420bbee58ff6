#include "node/image_calls.h"

#include "tar/tar.h"

namespace dsec::node {

using async::Task;

Task<image::Image> import_image(Services& services, const std::string& name, const std::string& at,
                                async::Input& tar) {
  const tar::Input input = [&](std::span<char> buffer) { return services.loop.block_on(tar.read(buffer)); };
  image::Image image;
  co_await services.imports.run([&] {
    image = services.images.import(name, at, [&](tree::Sink& sink) { tar::read(input, sink); });
    services.backend.release_removed_images();  // The name may have belonged to another image.
  });
  co_return image;
}

Task<image::Image> remove_image(Services& services, const std::string& reference) {
  image::Image image;
  co_await services.removals.run([&] {
    image = services.images.remove(reference);
    services.backend.release_removed_images();
  });
  co_return image;
}

Task<std::vector<image::Image>> list_images(Services& services) {
  std::vector<image::Image> images;
  co_await services.lookups.run([&] { images = services.images.list(); });
  co_return images;
}

}  // namespace dsec::node
