# What the recipes in table.py are written with. Each runs in the project's folder.
# $tools is the checkout's .tools, $templates has the two templates, and $scratch is removed afterwards.

# Dependencies are the newest of this day, so that a later release changes no result.
day=2025-09-01
export PATH=$tools/uv/bin:$tools/node/bin:$PATH UV_LINK_MODE=copy UV_COMPILE_BYTECODE=1
sudo=$([ "$(id -u)" = 0 ] || echo sudo)

unpack() { tar -xf "$1" --no-same-owner --strip-components "${2:-1}"; }

template() { unpack "$templates/$1.tar.gz" 0; }

pypi() {
  pip download -q --no-deps --no-binary "$1" --dest "$scratch" "$1==$2"
  unpack "$scratch"/*.tar.gz
}

# Each run has a copy of the project, so the environment must not know its own path.
venv() {
  uv venv -q --no-project --relocatable --python "$python" .venv
  uv pip install -q --python .venv --exclude-newer $day "$@"
}

python_3_14() {
  local prefix=$tools/projects/python-3.14
  if command -v micromamba >/dev/null; then
    [ -x "$prefix/bin/python3.14" ] || micromamba create -q -y -p "$prefix" -c conda-forge python=3.14 >&2
    echo "$prefix/bin/python3.14"
  else
    export UV_PYTHON_INSTALL_DIR=$prefix
    uv python install -q --no-bin 3.14 && uv python find --no-project --managed-python 3.14
  fi
}

npm_package() {
  npm pack --silent --pack-destination "$scratch" "$1" >/dev/null
  unpack "$scratch"/*.tgz
}

npm_install() { npm install --loglevel error --ignore-scripts --no-audit --no-package-lock --before $day >/dev/null; }

# Answers for Next.js in place of Google Fonts.
mock_fonts() {
  echo 'module.exports = new Proxy({}, {get: () => `@font-face {\n  font-family: Manrope;\n  src: local(Arial);\n}`})'
}

debian() {
  if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
  fi
}

crate() {
  debian "librust-$1-dev"
  cp -r "/usr/share/cargo/registry/$1-$2/." .
}

# The upstream release that Debian 12 built a package from. The system's own lists are left as they are.
debian_source() {
  local apt=$tools/projects/apt key=/usr/share/keyrings/debian-archive-keyring.gpg
  local options=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$apt/lists/partial"
  echo "deb-src [signed-by=$key] http://deb.debian.org/debian bookworm main" >"$apt/sources.list"
  apt-get "${options[@]}" update
  (cd "$scratch" && apt-get "${options[@]}" source --download-only "$1=$2")
  unpack "$scratch"/*.orig.tar.gz
}
