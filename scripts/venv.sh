# Sourced by the other scripts. `ensure_venv EXTRAS` makes .venv and installs the project into it, at the
# versions in requirements.lock. pip reads that file as constraints, so a CPU build of torch brings none of
# the CUDA packages that are pinned there. The install is repeated only when pyproject.toml, the lock file or
# the Chinese catalogue, which the install compiles, has changed.
root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)

ensure_venv() {
    if [ ! -x "$root/.venv/bin/python" ]; then
        python=
        for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11 python3.10 python}; do
            if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
                python=$candidate
                break
            fi
        done
        if [ -z "$python" ]; then
            echo "torchmend needs Python 3.10 or later; name one with PYTHON=/path/to/python" >&2
            exit 2
        fi
        "$python" -m venv "$root/.venv" || { rm -rf "$root/.venv"; exit 2; }
    fi
    stamp="$root/.venv/installed$1"
    inputs=$(cd "$root" && cksum pyproject.toml requirements.lock src/torchmend/i18n/zh.po)
    if [ "$inputs" != "$(cat "$stamp" 2>/dev/null)" ]; then
        echo "installing into .venv ..." >&2
        "$root/.venv/bin/python" -m pip install --disable-pip-version-check -qq \
            --constraint "$root/requirements.lock" --editable "$root$1" >&2 || exit 2
        "$root/.venv/bin/python" -m compileall -q "$root/src" >&2 # in case PYTHONDONTWRITEBYTECODE is set
        echo "$inputs" >"$stamp"
    fi
}
