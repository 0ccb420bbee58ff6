#pragma once

namespace dsec::spawner {

// Installs the seccomp filter of every sandbox. The spawner carries it and containers inherit it,
// which costs them no time and no memory. So it lets through what setting one up takes, such as
// mount(); commands lack the capability for those calls, and can't make a user namespace to gain it.
void install_syscall_filter(bool allows_user_namespaces);

// One more filter, for an image's own code that holds CAP_SYS_ADMIN.
void refuse_mounts();

}  // namespace dsec::spawner
