#include "node/pulls.h"

namespace dsec::node {

async::Task<oci::Pulled> pull_image(Services&, const oci::PullRequest&, const ReportProgress&,
                                    async::Cancellation&) {
  throw Error(Code::unsupported, "this node can't pull images");
}

}  // namespace dsec::node
