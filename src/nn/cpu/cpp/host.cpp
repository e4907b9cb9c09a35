// libtorch's threads and matrix micro-kernels, for our kernels. They cannot include its headers:
// inline functions that were compiled for AVX-512 could then be linked into other code.

#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/CPUBlas.h>
#include <ATen/ops/empty.h>

#include <atomic>
#include <cstring>

#include "abi.h"

namespace blas = at::native::cpublas;

void host::multiply(Format format, const Shape& s, bool adds, const void* a, const void* b,
                    void* c) {
  const auto call = [&](auto* left, auto* right, auto* result) {
    blas::brgemm(s.m, s.n, s.k, s.a_stride, s.b_stride, s.c_stride, adds, left, right, result,
                 format != Format::Fp32);
  };
  switch (format) {
    case Format::Fp32:
      return call((const float*)a, (const float*)b, (float*)c);
    case Format::Bf16:
      return call((const at::BFloat16*)a, (const at::BFloat16*)b, (float*)c);
    case Format::Int8:
      return call((const uint8_t*)a, (const int8_t*)b, (int32_t*)c);
  }
}

int64_t host::threads() { return at::get_num_threads(); }

void host::parallel(int64_t count, void (*work)(const void*, int64_t), const void* context) {
  std::atomic<int64_t> next = 0;
  const auto drain = [&](char**, const int64_t*, int64_t, int64_t) {
    // Other operators set up AMX's tiles too, so libtorch must forget how it left them.
    struct Release {
      ~Release() { blas::brgemm_release(); }
    } release;
    for (int64_t index; (index = next++) < count;) work(context, index);
  };
  if (count <= 1) return drain(nullptr, nullptr, 0, 0);
  // `at::parallel_for` is inline and would need an OpenMP runtime of our own. An iterator with an
  // element per thread reaches libtorch's.
  thread_local at::TensorIterator one_each;
  if (one_each.ntensors() == 0 || one_each.numel() != threads()) {
    at::TensorIteratorConfig config;
    config.check_all_same_dtype(false).resize_outputs(false);
    one_each = config.add_owned_output(at::empty({threads()})).build();
  }
  one_each.for_each(drain, 1);
}

char* host::scratch(size_t bytes) {
  thread_local at::Tensor memory;
  if (!memory.defined() || size_t(memory.numel()) < bytes) {
    memory = at::empty({int64_t(bytes)}, at::kByte);
  }
  return static_cast<char*>(memory.data_ptr());
}

// Returns an error as text from `malloc`, or null.
extern "C" char* docstruct_run_kernel(void (*kernel)(const void*), const void* call) {
  try {
    kernel(call);
    return nullptr;
  } catch (const std::exception& error) {
    return strdup(error.what());
  }
}

// Whether libtorch has a micro-kernel for `format` on this processor.
extern "C" bool docstruct_multiplies(Format format) {
  alignas(64) char a[256] = {}, b[4096] = {}, c[64];
  try {
    host::multiply(format, {1, 16, 64, 64, 16, 16}, false, a, b, c);
    blas::brgemm_release();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}
