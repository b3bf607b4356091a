// libcuda.so.1. NVIDIA's header supplies each signature, and the _v2 of each name.
#include "gpu.hpp"

#include <cuda.h>

#include <cstdio>
#include <thread>

#include <pthread.h>
#include <unistd.h>

namespace {

CUresult result(Fault fault) { return fault == NONE ? CUDA_SUCCESS : fault == OUT_OF_MEMORY ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_LAUNCH_FAILED; }

gpu::Stream *own(CUstream stream) { return reinterpret_cast<gpu::Stream *>(stream); }
gpu::Event *own(CUevent event) { return reinterpret_cast<gpu::Event *>(event); }
void *own(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

template <class T, class U> CUresult give(T *to, U value) {
    *to = (T)value;
    return CUDA_SUCCESS;
}

char contexts[64];

} // namespace

CUresult cuInit(unsigned flags) {
    gpu::require(flags == 0, "cuInit's flags must be 0");
    if (const char *visible = getenv("CUDA_VISIBLE_DEVICES"); visible && !*visible) return CUDA_ERROR_NO_DEVICE;
    gpu::init();
    if (gpu::setting("MOCK_EVENT_THREAD", 0)) {
        std::thread([] {
            pthread_setname_np(pthread_self(), "cuda-EvtHandlr");
            for (;;) {
                pause();
            }
        }).detach();
    }
    return gpu::devices() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDriverGetVersion(int *version) { return give(version, gpu::setting("MOCK_DRIVER", 13000)); }
CUresult cuDeviceGetCount(int *count) { return give(count, gpu::devices()); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return ordinal < gpu::devices() ? give(device, ordinal) : CUDA_ERROR_INVALID_DEVICE; }
CUresult cuDeviceGetName(char *name, int room, CUdevice) {
    snprintf(name, room, "%s", gpu::name());
    return CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return give(bytes, gpu::setting("MOCK_MEMORY", 1L << 30)); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return give(value, 1500000);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, device == gpu::setting("MOCK_BEST", -1) ? 120 : 40);
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: return give(value, gpu::setting("MOCK_INTEGRATED", 0));
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, gpu::setting("MOCK_CAPABILITY", 9));
    case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: return give(value, gpu::setting("MOCK_WATCHDOG", 0));
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO: return give(value, 512);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return give(value, gpu::setting("MOCK_EXCLUSIVE", 0) ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT);
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return give(value, 0x41 + device);
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED: return give(value, gpu::setting("MOCK_REGISTERS", 0) > 0);
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}
CUresult cuDevicePrimaryCtxReset(CUdevice) { return mock_reset(), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { return give(context, contexts + device); }
CUresult cuCtxSetCurrent(CUcontext context) {
    gpu::select(reinterpret_cast<char *>(context) - contexts);
    return CUDA_SUCCESS;
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) { return give(mode, CU_STREAM_CAPTURE_MODE_GLOBAL); }
CUresult cuMemGetInfo(size_t *free, size_t *total) {
    *free = gpu::free_bytes();
    return cuDeviceTotalMem(total, 0);
}
CUresult cuMemAlloc(CUdeviceptr *buffer, size_t bytes) { return result(gpu::allocate(reinterpret_cast<void **>(buffer), bytes, false)); }
CUresult cuMemHostAlloc(void **buffer, size_t bytes, unsigned) { return result(gpu::allocate(buffer, bytes, true)); }
CUresult cuMemFree(CUdeviceptr buffer) { return gpu::release(own(buffer), false), CUDA_SUCCESS; }
CUresult cuMemFreeHost(void *buffer) { return gpu::release(buffer, true), CUDA_SUCCESS; }
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr buffer) {
    const uint64_t id = attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID ? gpu::buffer_id(own(buffer)) : 0;
    return id ? give(static_cast<unsigned long long *>(value), id) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) { return result(gpu::copy(own(stream), own(to), from, bytes, true)); }
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) { return result(gpu::copy(own(stream), to, own(from), bytes, false)); }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    gpu::require(flags == CU_STREAM_NON_BLOCKING, "a blocking stream would synchronise with the program's");
    return give(stream, gpu::create_stream());
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) { return result(gpu::order(own(stream), own(event))); }
CUresult cuStreamSynchronize(CUstream stream) { return result(gpu::wait(own(stream))); }
CUresult cuEventCreate(CUevent *event, unsigned) { return give(event, gpu::create_event()); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return result(gpu::record(own(event), own(stream))); }
CUresult cuEventSynchronize(CUevent event) { return result(gpu::wait(own(event))); }
CUresult cuEventQuery(CUevent event) { return gpu::query(own(event)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }
CUresult cuMemHostRegister(void *start, size_t bytes, unsigned flags) {
    gpu::require(flags == 0 || flags == CU_MEMHOSTREGISTER_READ_ONLY, "the mock registers memory only for copies");
    const Fault fault = gpu::register_pages(start, bytes, flags);
    return fault == REFUSED ? CUDA_ERROR_INVALID_VALUE : result(fault);
}
CUresult cuMemHostUnregister(void *start) { return gpu::unregister_pages(start), CUDA_SUCCESS; }
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *x, CUstream stream) {
    const bool upload = x->srcMemoryType == CU_MEMORYTYPE_HOST && x->dstMemoryType == CU_MEMORYTYPE_DEVICE;
    gpu::require(upload || (x->srcMemoryType == CU_MEMORYTYPE_DEVICE && x->dstMemoryType == CU_MEMORYTYPE_HOST), "a copy that does not cross the link");
    gpu::require(!(x->srcXInBytes | x->srcY | x->dstXInBytes | x->dstY), "the mock has no offsets in a strided copy");
    return result(upload ? gpu::copy_columns(own(stream), const_cast<void *>(x->srcHost), x->srcPitch, own(x->dstDevice), x->dstPitch, x->WidthInBytes, x->Height, true)
                         : gpu::copy_columns(own(stream), x->dstHost, x->dstPitch, own(x->srcDevice), x->srcPitch, x->WidthInBytes, x->Height, false));
}
