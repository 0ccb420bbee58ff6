# shellcheck shell=bash
# Kubernetes' control plane, kubectl and Helm, for the tests of the chart. They come from conda-forge.

install_kubernetes() {
  local place=$PWD/build/tools/kubernetes
  if [[ -x $place/bin/kube-apiserver && -x $place/bin/kubectl && -x $place/bin/helm ]]; then return; fi
  if ! command -v micromamba >/dev/null; then
    say "There is no micromamba to install Kubernetes with, so the tests of the chart will skip"
    return
  fi
  say "Installing Kubernetes and Helm"
  rm -rf "$place"
  micromamba create --quiet --yes --prefix "$place" --override-channels --channel conda-forge \
    kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0
}
