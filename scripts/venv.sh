# Sourced by run and test, which set $root to the checkout.

venv="$root/.venv"
stamp="$venv/kscheduler-installed"

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

is_recent() {
  "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' </dev/null >/dev/null 2>&1
}

find_python() {
  if [ -n "${PYTHON:-}" ]; then
    is_recent "$PYTHON" || fail "PYTHON is set to $PYTHON, which is not Python 3.11 or later."
    python=$PYTHON
    return
  fi
  for python in python3 python3.14 python3.13 python3.12 python3.11 python; do
    if is_recent "$python"; then return; fi
  done
  fail "kscheduler needs Python 3.11 or later, and none is on PATH." \
    "Install it, or name it: PYTHON=/path/to/python3 $0"
}

# An environment's scripts hold its absolute path, so a moved or copied one is of no use.
venv_works() {
  is_recent "$venv/bin/python" && { [ ! -f "$stamp" ] || [ "$(sed -n 1p "$stamp")" = "$root" ]; }
}

create_venv() {
  find_python
  echo "Creating .venv with $("$python" --version)." >&2
  "$python" -m venv --clear --without-pip "$venv" || fail "Could not create $venv."
}

ensure_pip() {
  "$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$venv/bin/python" -m ensurepip >/dev/null ||
    fail "This Python cannot install pip. On Debian and Ubuntu: sudo apt install python3-venv"
}

pip_install() {
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" ||
    fail "pip could not install the dependencies; its reason is above."
}

stamp_for() {
  printf '%s\n' "$root" "$1"
  cat "$root/pyproject.toml" "$root/requirements/run.txt" "$root/requirements/dev.txt" | cksum
}

# Bring .venv up to requirements/$1.txt, where $1 is run or dev.
ensure_venv() {
  venv_works || create_venv
  # dev.txt holds all of run.txt.
  case "$(cat "$stamp" 2>/dev/null)" in
    "$(stamp_for "$1")" | "$(stamp_for dev)") return ;;
  esac
  echo "Installing requirements/$1.txt into .venv. This takes a minute, once." >&2
  # An install that is cut short must not pass for the one before it.
  printf '%s\n' "$root" >"$stamp"
  (
    cd "$root"
    ensure_pip
    pip_install --requirement "requirements/$1.txt"
    pip_install --no-deps --editable .
  ) </dev/null >&2
  stamp_for "$1" >"$stamp"
}
