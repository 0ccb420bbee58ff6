# shellcheck shell=bash
# What the host must offer, and its packages. `dsec doctor` checks more, but has to be compiled first.

require_filesystem() {
  grep -qw "$1" /proc/filesystems && return
  modprobe "$1" 2>/dev/null || true
  grep -qw "$1" /proc/filesystems ||
    die "the kernel has no $1 file system, and 'modprobe $1' didn't add it." \
      "In a container, run that on the host. On Ubuntu, install linux-modules-extra-$(uname -r)."
}

# On cgroup v2, or else on v1.
has_controller() {
  grep -qsw "$1" /sys/fs/cgroup/cgroup.controllers || grep -qE "[:,]$1[:,]" /proc/self/cgroup
}

check_host() {
  local name
  [[ $(uname -s) == Linux ]] || die "a node runs on Linux only"
  ((EUID == 0)) || die "a node needs root: run this with sudo"
  printf '6.1\n%s\n' "$(uname -r)" | sort --version-sort --check=quiet ||
    die "a node needs Linux 6.1 or later, and this is $(uname -r)"
  unshare --mount true 2>/dev/null ||
    die "root may not make mount namespaces here. In a container, start it with --privileged."
  unshare --user true 2>/dev/null ||
    die "the kernel refuses user namespaces. It needs CONFIG_USER_NS, and user.max_user_namespaces above 0."
  for name in erofs overlay; do require_filesystem "$name"; done
  for name in cpu memory pids; do
    has_controller "$name" ||
      die "the cgroup controller '$name' is missing. Look for cgroup_disable in /proc/cmdline."
  done
}

host_suite() (
  # shellcheck source=/dev/null
  source /etc/os-release && echo "${UBUNTU_CODENAME:-${VERSION_CODENAME:-}}"
)

# Prints the version of Boost that this distribution's packages are named after.
boost_version() {
  case $(host_suite) in
    bookworm) echo 1.81 ;;
    trixie | noble) echo 1.83 ;;
    *) die "this knows the packages of Debian 12, Debian 13 and Ubuntu 24.04 only." \
      "Elsewhere, install what CMakeLists.txt asks for, and use the CMake preset 'release'." ;;
  esac
}

install_packages() {
  local installed package missing=()
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  for package; do
    [[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  say "Installing ${missing[*]}"
  local apt=(apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3)
  # One broken source, of any vendor, fails the update; if it matters, the install will say so.
  "${apt[@]}" update || true
  DEBIAN_FRONTEND=noninteractive "${apt[@]}" install --no-install-recommends "${missing[@]}"
}
