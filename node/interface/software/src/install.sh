#!/bin/sh
# install PREFIX: installs this bundle with no network, and writes PREFIX/smartgrid.env.
set -eu
prefix=$1
scratch=$PWD/scratch
python=$prefix/bin/python

./unpack "$prefix" "$scratch"

if [ -d wheels ]; then
    # Python's standard library holds a wheel of pip, which runs as it is.
    set -- "$prefix"/lib/python*/ensurepip/_bundled/pip-*.whl
    PIP_CONFIG_FILE=/dev/null PIP_ROOT_USER_ACTION=ignore "$python" -I -B "$1/pip" install \
        --quiet --no-index --no-deps --no-cache-dir --no-compile --force-reinstall \
        --disable-pip-version-check --no-warn-script-location \
        --find-links wheels --requirement wheels/requirements.txt
fi

# Tasks cannot write here. The second pass does the work where the first may not start processes.
# Both fail on the templates and broken test cases that packages ship.
for library in "$prefix"/lib/python[0-9]*; do
    if [ -x "$python" ] && [ -d "$library" ] && [ ! -L "$library" ]; then
        "$python" -E -m compileall -q -j 4 "$library" >/dev/null 2>&1 ||
            "$python" -E -m compileall -q "$library" >/dev/null 2>&1 || true
    fi
done

mkdir -p "$scratch"
{
    if [ -d conda ]; then
        env -i PATH="$PATH" HOME="$scratch" MAMBA_ROOT_PREFIX="$scratch/root" \
            ./micromamba shell activate --no-rc --shell posix "$prefix"
    else
        # shellcheck disable=SC2016
        echo 'export PATH="$1/bin:$PATH"'
    fi
    echo
    [ ! -f variables ] || cat variables
    cat <<'END'
front=
set -f
IFS=:
for directory in $PATH; do
    case ":$2:$front:" in *":$directory:"*) continue ;; esac
    case $directory in "$HOME"/* | "") continue ;; esac
    front=${front:+$front:}$directory
done
PATH=$2
exec env -u _ -u HOME -u TMPDIR -u PWD -u OLDPWD -u SHLVL -u PS1 -u CONDA_PROMPT_MODIFIER \
    PATH="$front" "$(command -v env)" -0 >"$1/smartgrid.env"
END
} >"$scratch/activate"
# Many of conda's activation scripts are written for bash.
shell=$(command -v bash || command -v sh)
env -i PATH="$PATH" HOME="$scratch" TMPDIR="$scratch" "$shell" "$scratch/activate" "$prefix" "$PATH"
[ -s "$prefix/smartgrid.env" ]

# These name the working directory as each package's origin.
rm -f "$prefix"/conda-meta/*.json "$prefix/conda-meta/history"
