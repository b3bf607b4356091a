// libamdhip64.so, from ROCm 5's header. With -DROCM6 it also has the newer description of a device.
#include "gpu.hpp"

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

hipError_t result(Fault fault) { return fault == NONE ? hipSuccess : fault == OUT_OF_MEMORY ? hipErrorOutOfMemory : hipErrorLaunchFailure; }

gpu::Stream *own(hipStream_t stream) { return reinterpret_cast<gpu::Stream *>(stream); }
gpu::Event *own(hipEvent_t event) { return reinterpret_cast<gpu::Event *>(event); }

template <class T, class U> hipError_t give(T *to, U value) {
    *to = (T)value;
    return hipSuccess;
}

const char *architecture() { return getenv("MOCK_ARCHITECTURE") ? getenv("MOCK_ARCHITECTURE") : "gfx942:sramecc+:xnack-"; }

} // namespace

hipError_t hipInit(unsigned) { return gpu::init(), hipSuccess; }
hipError_t hipGetDeviceCount(int *count) { return gpu::devices() ? give(count, gpu::devices()) : hipErrorNoDevice; }
hipError_t hipDeviceGet(hipDevice_t *device, int ordinal) { return ordinal < gpu::devices() ? give(device, ordinal) : hipErrorInvalidDevice; }
hipError_t hipDeviceGetName(char *name, int room, hipDevice_t) { return snprintf(name, room, "%s", gpu::name()), hipSuccess; }
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t) { return give(bytes, gpu::setting("MOCK_MEMORY", 1L << 30)); }
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int) {
    switch (attribute) {
    case hipDeviceAttributeClockRate: return give(value, 1500000);
    case hipDeviceAttributeMultiprocessorCount: return give(value, 40);
    case hipDeviceAttributeIntegrated: return give(value, gpu::setting("MOCK_INTEGRATED", 0));
    default: return hipErrorInvalidValue;
    }
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int) {
#ifdef ROCM6
    gpu::require(false, "ROCm 6 keeps hipGetDeviceProperties only for old programs");
#endif
    memset(properties, 'x', sizeof *properties);
    strcpy(properties->gcnArchName, architecture());
    return hipSuccess;
}
#ifdef ROCM6
// The size and the offset are those of ROCm 6.3's header.
extern "C" hipError_t hipGetDevicePropertiesR0600(char *properties, int) {
    memset(properties, 'x', 1472);
    strcpy(properties + 1160, architecture());
    return hipSuccess;
}
#endif
hipError_t hipSetDevice(int device) { return gpu::select(device), hipSuccess; }
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) { return give(mode, hipStreamCaptureModeGlobal); }
hipError_t hipMemGetInfo(size_t *free, size_t *total) {
    *free = gpu::free_bytes();
    return hipDeviceTotalMem(total, 0);
}
hipError_t hipMalloc(void **buffer, size_t bytes) { return result(gpu::allocate(buffer, bytes, false)); }
hipError_t hipHostMalloc(void **buffer, size_t bytes, unsigned) { return result(gpu::allocate(buffer, bytes, true)); }
hipError_t hipFree(void *buffer) { return gpu::release(buffer, false), hipSuccess; }
hipError_t hipHostFree(void *buffer) { return gpu::release(buffer, true), hipSuccess; }
hipError_t hipHostRegister(void *start, size_t bytes, unsigned) { return result(gpu::register_pages(start, bytes, false)); }
hipError_t hipHostUnregister(void *start) { return gpu::unregister_pages(start), hipSuccess; }
hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute, hipDeviceptr_t buffer) {
    const uint64_t id = attribute == HIP_POINTER_ATTRIBUTE_BUFFER_ID ? gpu::buffer_id(buffer) : 0;
    return id ? give(static_cast<uint32_t *>(value), id) : hipErrorInvalidValue;
}
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t bytes, hipStream_t stream) { return result(gpu::copy(own(stream), to, from, bytes, true)); }
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) { return result(gpu::copy(own(stream), to, from, bytes, false)); }
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    gpu::require(flags == hipStreamNonBlocking, "a blocking stream would synchronise with the program's");
    return give(stream, gpu::create_stream());
}
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) { return result(gpu::order(own(stream), own(event))); }
hipError_t hipStreamSynchronize(hipStream_t stream) { return result(gpu::wait(own(stream))); }
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) { return give(event, gpu::create_event()); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return result(gpu::record(own(event), own(stream))); }
hipError_t hipEventSynchronize(hipEvent_t event) { return result(gpu::wait(own(event))); }
hipError_t hipEventQuery(hipEvent_t event) { return gpu::query(own(event)) ? hipSuccess : hipErrorNotReady; }
