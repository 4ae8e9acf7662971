/* Two functions for anabranch to call, in plain C. filters.py builds and uses them. */

#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

/* The argument as a float32 vector in host memory, or NULL with an error raised. */
static DLTensor *as_vector(const TVMFFIAny *argument) {
    DLTensor *tensor = NULL;
    if (argument->type_index == kTVMFFIDLTensorPtr) tensor = argument->v_ptr;
    if (argument->type_index == kTVMFFITensor) tensor = (DLTensor *)((char *)argument->v_obj + sizeof(TVMFFIObject));
    if (tensor && tensor->device.device_type == kDLCPU && tensor->ndim == 1 && tensor->dtype.code == kDLFloat &&
        tensor->dtype.bits == 32)
        return tensor;
    TVMFFIErrorSetRaisedFromCStr("TypeError", "expected a float32 vector that is not on a CUDA device");
    return NULL;
}

static float *element(const DLTensor *vector, int64_t i) {
    return (float *)((char *)vector->data + vector->byte_offset) + i * (vector->strides ? vector->strides[0] : 1);
}

static int fail(const char *kind, const char *message) {
    TVMFFIErrorSetRaisedFromCStr(kind, message);
    return -1;
}

/* smooth(x, weight): a running average, in place. Its symbol's prefix makes it a function of the library's module. */
TVM_FFI_DLL_EXPORT int __tvm_ffi_smooth(void *self, const TVMFFIAny *args, int32_t count, TVMFFIAny *result) {
    if (count != 2 || args[1].type_index != kTVMFFIFloat) return fail("TypeError", "smooth takes a vector and a float");
    DLTensor *x = as_vector(&args[0]);
    if (!x) return -1;
    double weight = args[1].v_float64;
    if (!(weight > 0 && weight <= 1)) return fail("ValueError", "the weight must be above 0, and at most 1");
    for (int64_t i = 1; i < x->shape[0]; i++)
        *element(x, i) = weight * *element(x, i) + (1 - weight) * *element(x, i - 1);
    return 0;
}

/* crossings(x): how often the sign changes. It exports no symbol, but registers itself below. */
static int crossings(void *self, const TVMFFIAny *args, int32_t count, TVMFFIAny *result) {
    if (count != 1) return fail("TypeError", "crossings takes a vector");
    DLTensor *x = as_vector(&args[0]);
    if (!x) return -1;
    int64_t found = 0;
    for (int64_t i = 1; i < x->shape[0]; i++) found += (*element(x, i) < 0) != (*element(x, i - 1) < 0);
    result->type_index = kTVMFFIInt;
    result->zero_padding = 0;
    result->v_int64 = found;
    return 0;
}

__attribute__((constructor)) static void register_functions(void) {
    TVMFFIEnvModRegisterSystemLibSymbol("__tvm_ffi_filters.crossings", (void *)crossings);
}
