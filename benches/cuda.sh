#!/usr/bin/env bash
# Runs the tests of the networks and the table of docs/performance.md on a GPU. It needs no Rust and no
# network: only this folder's checkout, two built binaries, and a Python with torch and transformers.
set -euo pipefail
if (($# < 2)); then
    echo "usage: $0 DOCSTRUCT UNIT_TESTS [flags of speed/compare.py]" >&2
    echo "\`cargo test --lib --no-run\` builds UNIT_TESTS and prints its path." >&2
    exit 2
fi
python=${PYTHON:-python3}
root=$(realpath "$(dirname "$0")/..")
docstruct=$(realpath "$1")
tests=$(realpath "$2")
shift 2

# Binaries that were built on another machine look for libtorch where it was there.
libtorch=$("$python" -c 'import torch; print(torch.__path__[0])')
export LD_LIBRARY_PATH=$libtorch/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
device=${DOCSTRUCT_TEST_DEVICE:-cuda}

# One at a time, since the largest attention tests take much of a GPU's memory.
(cd "$root" && DOCSTRUCT_TEST_DEVICE=$device "$tests" --test-threads=1 \
    model:: nn:: modules::)
"$python" "$root/benches/speed/compare.py" --docstruct "$docstruct" --device "$device" \
    --precision bf16 --offline --sides docstruct transformers compiled "$@"
