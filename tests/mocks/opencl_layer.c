/* A layer for the OpenCL loader that makes PoCL's CPU device pose as an Intel Iris Xe: an
 * integrated GPU without double precision. PoCL still does the work. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>

/* With -DVENDOR=0x1002 it poses as an APU of AMD. */
#ifndef VENDOR
#define VENDOR 0x8086
#endif

static cl_icd_dispatch layer;
static const cl_icd_dispatch *next;

static cl_int devices(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *found, cl_uint *count) {
    return next->clGetDeviceIDs(platform, type == CL_DEVICE_TYPE_GPU ? CL_DEVICE_TYPE_CPU : type, room, found, count);
}

static cl_int device_info(cl_device_id device, cl_device_info what, size_t room, void *value, size_t *size) {
    const cl_int status = next->clGetDeviceInfo(device, what, room, value, size);
    if (value && what == CL_DEVICE_DOUBLE_FP_CONFIG) *(cl_device_fp_config *)value = 0;
#ifdef NO_INF_OR_NAN
    if (value && what == CL_DEVICE_SINGLE_FP_CONFIG) *(cl_device_fp_config *)value &= ~CL_FP_INF_NAN;
#endif
    /* CLBlast goes by the vendor's name, and so keeps the kernels that suit PoCL. */
    if (value && what == CL_DEVICE_VENDOR_ID) *(cl_uint *)value = VENDOR;
    return status;
}

cl_int clGetLayerInfo(cl_layer_info what, size_t room, void *value, size_t *size) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (what != CL_LAYER_API_VERSION || (value && room < sizeof version)) return CL_INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (size) *size = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *own_entries, const cl_icd_dispatch **own) {
    next = target;
    layer.clGetDeviceIDs = devices;
    layer.clGetDeviceInfo = device_info;
    *own_entries = entries < sizeof layer / sizeof(void *) ? entries : sizeof layer / sizeof(void *);
    *own = &layer;
    return CL_SUCCESS;
}
