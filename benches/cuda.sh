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

# The checks of flash attention and of TF32.
"$docstruct" doctor

# One at a time, since the largest attention tests take much of a GPU's memory.
(cd "$root" && DOCSTRUCT_TEST_DEVICE=$device "$tests" --test-threads=1 \
    model:: nn:: modules::)

# Whole runs on tiny checkpoints: training, the frozen encoder's cache, saving and prediction.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for precision in fp32 auto; do
    for pair in led-emb-depth-tok-type:led longt5-vanilla:t5 minilm-tree:bert; do
        DOCSTRUCT_CACHE=$scratch/cache "$docstruct" run "${pair%:*}" --profile quick --task qasper \
            --device "$device" --out "$scratch/$precision-${pair#*:}" \
            --set "runtime.precision=$precision" --set encoder.max_tokens=64 \
            --set "encoder.checkpoint=$root/tests/fixtures/checkpoints/${pair#*:}"
    done
done

"$python" "$root/benches/speed/compare.py" --docstruct "$docstruct" --device "$device" --offline "$@"
