#pragma once

#include <sys/types.h>

// What every sandbox has in /dev. Making devices takes the root of the kernel's first user namespace.
namespace dsec::spawner {

// Adds devices, links and mount points, and passes over those that are there.
void furnish_dev(int dev, uid_t owner);

void make_device(int dev, const char* name, dev_t number, uid_t owner);

}  // namespace dsec::spawner
