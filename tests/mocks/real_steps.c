/* Lets `mock_arm` count the steps of a real runtime, and end its process at one of them. Built with -DOPENCL it is a
 * layer for the OpenCL loader. Otherwise it stands before a oneMKL bridge, with -DLAPACK before the other. */
#define _GNU_SOURCE
#include "control.h"

#include <dlfcn.h>
#include <string.h>

/* Each function here takes only integers and pointers, and no more than nine. */
typedef long Word;
typedef int Function(Word, Word, Word, Word, Word, Word, Word, Word, Word);
#define STEP(name, real) \
    int name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i) { \
        mock_step(); \
        return ((Function *)(void *)real)(a, b, c, d, e, f, g, h, i); \
    }

#ifdef OPENCL
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

static cl_icd_dispatch layer;
static const cl_icd_dispatch *next;

#define EACH(DO) DO(clEnqueueWriteBuffer) DO(clEnqueueReadBuffer) DO(clEnqueueNDRangeKernel) DO(clWaitForEvents) DO(clFinish)
#define DEFINE(name) static STEP(step_##name, next->name)
#define INSTALL(name) layer.name = (void *)step_##name;
EACH(DEFINE)

cl_int clGetLayerInfo(cl_layer_info what, size_t room, void *value, size_t *size) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (what != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (size) *size = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *own_entries, const cl_icd_dispatch **own) {
    next = target;
    EACH(INSTALL)
    *own_entries = entries < sizeof layer / sizeof(void *) ? entries : sizeof layer / sizeof(void *);
    *own = &layer;
    return CL_SUCCESS;
}
#else
#define WRAP(name) STEP(name, dlsym(RTLD_NEXT, #name))
#ifdef LAPACK
WRAP(offblas_lapack_workspace) WRAP(offblas_lapack_run)
#else
WRAP(offblas_bridge_copy) WRAP(offblas_bridge_launch) WRAP(offblas_bridge_wait) WRAP(offblas_bridge_drain)
#endif
#endif
