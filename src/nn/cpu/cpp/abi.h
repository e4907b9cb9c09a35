// What Rust, the kernels and libtorch pass to each other. `abi.rs` has the same structs.
#pragma once

#include <cstddef>
#include <cstdint>

enum class Format : int32_t { Fp32, Bf16, Int8 };
enum class Activation : int32_t { None, Relu, Gelu, GeluTanh, Silu };

// A matrix of fp32 or bf16 values, or none if `data` is null.
struct Table {
  void* data;
  int64_t stride;
  Format format;
};

struct Range {
  int64_t start, end;
};

struct Dropout {
  uint64_t seed;
  float rate;
};

// A layer norm, a root-mean-square norm if `bias` is null, or none if `weight` is.
struct Norm {
  const float *weight, *bias;
  float epsilon;
};

// A linear layer's weights in panels of 64 outputs. `scales` and `sums` serve int8 only.
struct Packed {
  void* panels;
  float *bias, *scales, *sums;
  int64_t inputs, outputs;
  Format format;
  bool has_vnni;
  // The panels of an fp32 layer hold bf16, which halves what a step of decoding reads.
  bool is_narrow;
};

struct PackCall {
  Table weight;
  Packed packed;
};

// output = norm(residual + factor * activation(input * weightsᵀ + bias))
struct LinearCall {
  Table input, factor, residual, output;
  Packed packed;
  Norm norm;
  int64_t rows;
  Activation activation;
};

struct NormCall {
  Table input, output;
  Norm norm;
  int64_t rows, width;
};

struct DropoutCall {
  Table input, output;
  Dropout dropout;
  int64_t count;
};

// Consecutive queries of one segment, and the keys that any of them sees.
struct Part {
  Range queries, near, shared;
  int64_t segment_start, output_row;
};

// fp32 `[heads, 2 * reach + 1]`, by query position minus key position, or none if `data` is null.
struct Bias {
  float* data;
  int64_t reach;
};

struct AttentionCall {
  Table queries, keys, values, output;
  // `[heads, outputs]`: the base-2 logarithm of each softmax's denominator.
  float* log_sums;
  const Part* parts;
  int64_t part_count, outputs, heads, head_size;
  // A query sees this many near keys before and after itself.
  int64_t before, after;
  Bias near_bias, shared_bias;
  // For `shared_bias`, this many queries have the position of one shared key.
  int64_t queries_per_shared;
  Dropout dropout;
  float scale;
  // The format of the multiplications.
  Format format;
};

struct AttentionGradientCall {
  AttentionCall forward;
  // The gradients of keys, values and biases are fp32, and are added to.
  Table of_output, of_queries, of_keys, of_values;
  // `[groups, heads, 2 * reach + 1]`, or null.
  float *of_near_bias, *of_shared_bias;
  // Runs of parts. No two groups see the same key, so their threads never add to the same value.
  const Range* groups;
  int64_t group_count;
};

struct Kernels {
  void (*pack)(const PackCall*);
  void (*linear)(const LinearCall*);
  void (*norm)(const NormCall*);
  void (*dropout)(const DropoutCall*);
  void (*attend)(const AttentionCall*);
  void (*attention_gradients)(const AttentionGradientCall*);
};

// What `host.cpp` lends the kernels from libtorch.
namespace host {

// C[m, n] is set to A[m, k] B[k, n], or added to. B interleaves as many rows as fill 32 bits.
// libtorch compiles and keeps a kernel for each shape, so callers use few shapes.
struct Shape {
  int64_t m, n, k, a_stride, b_stride, c_stride;
};
void multiply(Format format, const Shape& shape, bool adds, const void* a, const void* b, void* c);

int64_t threads();

// Calls `work(context, index)` for each index below `count`. A free thread takes the next one.
void parallel(int64_t count, void (*work)(const void*, int64_t), const void* context);

// Memory of the calling thread, aligned to a cache line, which lasts until its next call.
char* scratch(size_t bytes);

}  // namespace host
