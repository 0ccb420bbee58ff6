#pragma once

namespace dsec::spawner {

// For the first process of new user and pid namespaces: serves spawner/lane_protocol.h until the node leaves.
void keep_lane(int socket);

}  // namespace dsec::spawner
