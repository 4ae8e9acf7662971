/* Functions that report what they were given. */

#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

static DLTensor *tensor(const TVMFFIAny *argument) {
    return (DLTensor *)((char *)argument->v_obj + sizeof(TVMFFIObject));
}

/* The stream that is current for the device of a tensor. */
int __tvm_ffi_stream_of(void *self, const TVMFFIAny *args, int32_t count, TVMFFIAny *result) {
    DLDevice device = tensor(args)->device;
    result->type_index = kTVMFFIInt;
    result->v_int64 = (int64_t)TVMFFIEnvGetStream(device.device_type, device.device_id);
    return 0;
}

/* Stores its position, from 1, in the first element of each float32 argument. */
int __tvm_ffi_number(void *self, const TVMFFIAny *args, int32_t count, TVMFFIAny *result) {
    for (int at = 0; at < count; at++) *(float *)((char *)tensor(args + at)->data + tensor(args + at)->byte_offset) = at + 1;
    return 0;
}

int __tvm_ffi_echo(void *self, const TVMFFIAny *args, int32_t count, TVMFFIAny *result) {
    return TVMFFIAnyViewToOwnedAny(args, result);
}
