// The few things that libtorch can do and `tch` does not bind. `shim.rs` is their only caller.

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace {

using at::Tensor;
using torch::autograd::variable_list;

struct Tensors {
  const Tensor* const* first;
  size_t count;

  variable_list list() const {
    variable_list tensors;
    for (size_t index = 0; index < count; ++index) tensors.push_back(*first[index]);
    return tensors;
  }
};

// Errors cross the boundary, in both directions, as text from `malloc`; null is success.
template <typename Work>
char* guarded(Work work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return strdup(error.what());
  }
}

using Call = char* (*)(void* closure, const Tensor* grad_output, Tensor** gradients, size_t count);
using Closure = std::unique_ptr<void, void (*)(void*)>;

struct CustomBackward : torch::autograd::Node {
  Closure closure;
  Call call;

  CustomBackward(Closure closure, Call call) : closure(std::move(closure)), call(call) {}

  void release_variables() override { closure.reset(); }

  variable_list apply(variable_list&& grad_output) override {
    TORCH_CHECK(closure, "a second backward pass through the same layer");
    variable_list gradients(num_outputs());
    if (!grad_output[0].defined()) return gradients;
    std::vector<Tensor*> given(gradients.size());
    Closure error(call(closure.get(), &grad_output[0], given.data(), given.size()), std::free);
    TORCH_CHECK(!error, static_cast<const char*>(error.get()));
    for (size_t index = 0; index < given.size(); ++index) {
      gradients[index] = *std::unique_ptr<Tensor>(given[index]);
    }
    return gradients;
  }
};

struct Mapping {
  void* start;
  size_t bytes;
};

void unmap(void* context) {
  const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(context));
  munmap(mapping->start, mapping->bytes);
}

const Mapping* mapping_of(const Tensor* tensor) {
  return tensor->storage().data_ptr().cast_context<Mapping>(unmap);
}

}  // namespace

extern "C" {

char* docstruct_set_backward(const Tensor* output, Tensors inputs, void* state, Call call,
                             void (*drop)(void*)) {
  return guarded([&] {
    Closure closure(state, drop);
    const auto sources = inputs.list();
    if (!torch::autograd::compute_requires_grad(at::TensorList(sources))) return;
    std::shared_ptr<torch::autograd::Node> node(new CustomBackward(std::move(closure), call),
                                                torch::autograd::deleteNode);
    node->set_next_edges(torch::autograd::collect_next_edges(sources));
    torch::autograd::set_history(*output, node);
  });
}

bool docstruct_records_gradients() { return at::GradMode::is_enabled(); }

void docstruct_allow_tf32(bool allows) { at::globalContext().setAllowTF32CuBLAS(allows); }

int64_t docstruct_version(const Tensor* tensor) { return tensor->_version(); }

char* docstruct_map(int file, int64_t offset, int64_t count, Tensor** tensor) {
  return guarded([&] {
    const size_t before = offset % sysconf(_SC_PAGESIZE), bytes = before + count * sizeof(float);
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, offset - before);
    TORCH_CHECK(start != MAP_FAILED, "cannot map it: ", strerror(errno));
    *tensor = new Tensor(at::for_blob(static_cast<char*>(start) + before, {count})
                             .context(new Mapping{start, bytes}, unmap)
                             .options(at::TensorOptions(at::kFloat))
                             .make_tensor());
  });
}

bool docstruct_is_mapped(const Tensor* tensor) { return mapping_of(tensor); }

void docstruct_release_pages(const Tensor* tensor) {
  const Mapping* mapping = mapping_of(tensor);
  if (mapping && tensor->_version() == 0) madvise(mapping->start, mapping->bytes, MADV_DONTNEED);
}

char* docstruct_norms(Tensors tensors, Tensor** norms) {
  return guarded([&] { *norms = new Tensor(at::stack(at::_foreach_norm(tensors.list()))); });
}

char* docstruct_onednn_linear(const Tensor* input, const Tensor* weight, const Tensor* bias,
                              Tensor** output) {
  return guarded([&] {
    static const auto linear =
        c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_linear_pointwise", "");
    torch::jit::Stack stack{*input, *weight, bias ? c10::IValue(*bias) : c10::IValue(),
                            "none", c10::List<std::optional<at::Scalar>>(), ""};
    linear.callBoxed(stack);
    *output = new Tensor(stack[0].toTensor());
  });
}

char* docstruct_pinned(const Tensor* tensor, Tensor** pinned) {
  return guarded([&] { *pinned = new Tensor(tensor->pin_memory()); });
}

// Exchanges the seed and the offset of a GPU's default generator with `state`.
char* docstruct_swap_generator(int8_t gpu, uint64_t* state) {
  return guarded([&] {
    auto generator = at::globalContext().defaultGenerator(at::Device(at::kCUDA, gpu));
    const std::lock_guard lock(generator.mutex());
    const uint64_t seed = generator.current_seed(), offset = generator.get_offset();
    generator.set_current_seed(state[0]);
    generator.set_offset(state[1]);
    state[0] = seed;
    state[1] = offset;
  });
}

struct Flash {
  int64_t most_queries, most_keys, radius;
  double dropout, scale;
};

// `operands` are queries, keys and values, and for packed sequences the bounds of the first two.
char* docstruct_flash_attention(Tensors operands, Flash settings, Tensor** results) {
  return guarded([&] {
    const auto all = operands.list();
    const auto bounds = [&](size_t index) {
      return index < all.size() ? std::optional(all[index]) : std::nullopt;
    };
    const auto radius = settings.radius < 0 ? std::nullopt : std::optional(settings.radius);
    const auto [output, log_sum_exp, seed, offset, _] = at::_flash_attention_forward(
        all[0], all[1], all[2], bounds(3), bounds(4), settings.most_queries, settings.most_keys,
        settings.dropout, false, false, std::optional(settings.scale), radius, radius);
    for (const auto& result : {output, log_sum_exp, seed, offset}) *results++ = new Tensor(result);
  });
}

struct AdamW {
  double lr, beta1, beta2, weight_decay, eps;
};

char* docstruct_adamw(Tensors parameters, Tensors gradients, Tensors means, Tensors square_means,
                      AdamW settings, const Tensor* step, const Tensor* divisor,
                      const Tensor* skip) {
  return guarded([&] {
    const auto weights = parameters.list();
    at::_fused_adamw_(weights, gradients.list(), means.list(), square_means.list(), {},
                      variable_list(weights.size(), *step), settings.lr, settings.beta1,
                      settings.beta2, settings.weight_decay, settings.eps, false, false,
                      divisor ? std::optional(*divisor) : std::nullopt, *skip);
    for (const auto& weight : weights) {
      weight.mutable_grad().reset();
      // Packed copies of a weight are renewed by its version.
      weight.unsafeGetTensorImpl()->bump_version();
    }
  });
}
}
