# shellcheck shell=bash
# The web console: its packages, its bundle in build/console, and its checks. It needs host.sh.

download_console_packages() {
  command -v npm >/dev/null || install_packages npm
  say "Installing the console's packages"
  (cd console && npm ci --include=dev --loglevel=error >/dev/null)
}

install_console_packages() {
  unless_done console/node_modules/installed.stamp "$(sha256sum console/package*.json)" download_console_packages
}

bundle_console() {
  install_console_packages
  say "Building the console"
  (cd console && node build.js ../build/console)
}

build_console() {
  local inputs
  inputs=$(find console -name node_modules -prune -o -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
  mkdir -p build
  [[ -f build/console/app.js ]] || rm -f build/console.stamp
  unless_done build/console.stamp "$inputs" bundle_console
}

# Types and formatting.
check_console() {
  install_console_packages
  (cd console && npm run --silent check)
}
