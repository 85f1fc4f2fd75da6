#!/bin/sh
# Installs Warden for the user who runs it. Nothing is compiled. Run it again to upgrade.
set -eu

usage() {
  cat <<'END'
usage: install.sh [--otel] [SOURCE]
       install.sh --system

Installs the missing system packages (with sudo), uv if it is missing, and Warden.
SOURCE is a checkout, a git URL or a wheel. The default is the checkout that holds this script.

  --otel     also install the OpenTelemetry exporter
  --system   only prepare the system: the packages, and Ubuntu's AppArmor rule
END
}

say() { printf 'install.sh: %s\n' "$*" >&2; }
fail() { say "$*" && exit 1; }
has() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    fail "there is no sudo. As root, run once: sh $0 --system"
  fi
}

system_packages() {
  missing=
  if ! has apt-get; then
    for program in git python3; do has "$program" || missing="$missing $program"; done
    [ -z "$missing" ] || fail "install these with your system's package manager first:$missing"
    return # `warden doctor` names the rest, in this system's terms.
  fi
  for package in bubblewrap fuse3 git ca-certificates python3 python3-venv; do
    state=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) || true
    [ "$state" = installed ] || missing="$missing $package"
  done
  [ -n "$missing" ] || return 0
  say "installing$missing"
  as_root apt-get update -qq
  # shellcheck disable=SC2086
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
}

apparmor_rule() {
  profile=/etc/apparmor.d/warden-bwrap
  [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ] || return 0
  # A container shows its host's setting, but has no AppArmor of its own to change.
  has apparmor_parser || [ -x /sbin/apparmor_parser ] || return 0
  # Root is exempt from the restriction, so its trial says nothing about other users.
  if [ "$(id -u)" = 0 ]; then
    [ ! -e $profile ] || return 0
  elif bwrap --unshare-user --unshare-net --ro-bind / / true 2>/dev/null; then
    return
  fi
  say "AppArmor keeps bubblewrap from using user namespaces: allowing it, in $profile"
  echo 'abi <abi/4.0>, profile warden-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
    as_root tee $profile >/dev/null
  as_root apparmor_parser -r $profile
}

find_uv() {
  uv=$(command -v uv) && return
  own=${XDG_DATA_HOME:-$HOME/.local/share}/warden/uv
  uv=$own/bin/uv
  [ ! -x "$uv" ] || return 0
  say "installing uv in $own"
  (umask 077 && "$python" -I -m venv "$own")
  "$own/bin/pip" install -q --disable-pip-version-check --only-binary :all: uv
}

# Sets `wheel`. From a checkout or a URL, the dependencies are held to the versions in the lock file.
build() {
  : >"$work/pins.txt"
  case $source in
  *.whl)
    [ -f "$source" ] || fail "there is no file $source"
    wheel=$(cd "$(dirname "$source")" && pwd)/$(basename "$source")
    return
    ;;
  *://* | *@*:*)
    git clone -q --depth 1 -- "${source#git+}" "$work/checkout"
    source=$work/checkout
    ;;
  esac
  "$uv" build -q --wheel --python "$version" --out-dir "$work" "$source"
  "$uv" export -q --project "$source" --python "$version" --frozen --no-dev --all-extras --no-emit-project \
    --no-hashes >"$work/pins.txt"
  wheel=$(echo "$work"/*.whl)
}

main() {
  source='' extra='' only_system=''
  for argument; do
    case $argument in
    -h | --help) usage && exit ;;
    --otel) extra='[otel]' ;;
    --system) only_system=1 ;;
    -*) usage >&2 && exit 2 ;;
    *) source=$argument ;;
    esac
  done
  case $(uname -s) in
  Linux | Darwin) ;;
  *) fail "Warden needs Linux or macOS. On Windows, run this in WSL2: wsl --install" ;;
  esac
  [ -n "$source" ] || source=$(dirname "$0")
  case $source in
  *.whl | *://* | *@*:*) ;;
  *) [ -n "$only_system" ] || grep -qs '^name = "warden-guard"' "$source/pyproject.toml" ||
    fail "$source is not a checkout of Warden: give its folder, git URL or wheel" ;;
  esac

  system_packages
  apparmor_rule
  [ -z "$only_system" ] || exit 0

  # Not the first Python on PATH, which may be some project's and go away with it.
  python=/usr/bin/python3
  [ -x $python ] || python=python3
  version=$($python -I -c 'import sys; print(sys.executable if sys.version_info >= (3, 11) else "3.13")')
  find_uv
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  build
  say "installing $(basename "$wheel")"
  "$uv" tool install -q --reinstall --python "$version" --no-build --compile-bytecode --link-mode copy \
    --constraints "$work/pins.txt" "$wheel$extra"

  bin=$("$uv" tool dir --bin --color never)
  bin=$(cd "$bin" && pwd)
  "$bin/warden" doctor || fail "Warden is installed as $bin/warden, but this machine needs the fix above"
  say "installed $bin/warden"
  case :$PATH: in
  *:"$bin":*) ;;
  *) say "to put it on your PATH: export PATH=\"$bin:\$PATH\"" ;;
  esac
}

main "$@"
