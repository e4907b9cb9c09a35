// The CPU kernels. `build.rs` compiles this file for AVX2 and for AVX-512, each time with another
// name for `KERNELS`. All else has internal linkage, so that the linker cannot mix the two.

#include <immintrin.h>

#include "abi.h"

namespace {
#include "simd.h"
#include "layout.h"
#include "rowwise.h"
#include "bytes.h"
#include "linear.h"
#include "attention_tile.h"
#include "attention.h"
}  // namespace

extern "C" const Kernels KERNELS = {pack, linear, norm, dropout, attend, attention_gradients};
