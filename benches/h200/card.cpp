// A stand-in for libcuda and cuBLAS that takes as long as an H200 on PCIe 5 did, in real time. Each constant
// is marked as measured on that card or as assumed, and only a measurement is a reason to change one.
//
// It moves only small blocks and computes only tiny kernels and the first small ones of each kind, which is enough for a
// first-use check. Other results are garbage. So the host's own work (copies, threads, waits, decisions) is real,
// and the card costs the host no more than a card does. It checks no rules: the strict mock does that.
//
// Two variables make it a worse card: CARD_KERNEL_US is added to each kernel's time on the card, as when others
// share it, and CARD_LAUNCH_US to the core that each launch takes of the host. CARD_STAGED makes it a card that every
// copy is staged for. CARD_RTX_5080 makes it that card, for products of doubles alone.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <thread>

namespace {

constexpr double US = 1e-6;

// Measured, in bytes per second: pinned copies alone and in both directions at once, pageable ones, strided ones at
// worst, and the host's side of pinning and registering.
constexpr double LINK = 55.4e9, DUPLEX_LINK = 50e9, PAGEABLE_LINK = 14e9, STRIDED_LINK = 26e9;
constexpr double PINNING = 1.7e9, REGISTERING = 33e9, UNREGISTERING = 68e9;
// Measured: each column of a strided copy costs as much as so many more bytes, and each copy takes this much longer.
constexpr double COLUMN_BYTES = 2400, COPY_LATENCY = 7 * US;
// Measured, in flops per second: gemm of order 2048 by type, and in double with an odd leading dimension or in the
// pedantic mode.
constexpr double DGEMM = 59e12, ZGEMM = 55e12, SINGLE_GEMM = 50e12, ODD_DGEMM = 41e12, PEDANTIC_DGEMM = 46e12;
// Measured: dgemm in batches, with members of order 16, 32 and so on to 512.
constexpr double SMALLEST_MEMBER = 16, BATCH_RATES[] = {1.87e12, 10.04e12, 21.55e12, 26.03e12, 30.19e12, 35.98e12};
// Measured, as a fit to dtrsm and dtrmm from order 512 to 8192: a time for each row, and then a rate.
constexpr double TRIANGLE_ROW_SECONDS = 0.2 * US, TRIANGLE_RATE = 40e12;
// Measured, on a warm machine: the steps of a start, the first kernel, and an allocation.
constexpr double INIT_SECONDS = 0.111, CONTEXT_SECONDS = 0.135, LOADING_SECONDS = 0.091, HANDLE_SECONDS = 0.004;
constexpr double FIRST_KERNEL_SECONDS = 0.05, ALLOCATION_SECONDS = 80 * US;
// Measured: a thread that blocks on an event wakes this late, and later once its wait is long enough to sleep in.
constexpr double WAKING_SECONDS = 30 * US, LONG_WAIT_SECONDS = 250 * US, LATE_WAKING_SECONDS = 300 * US;
constexpr size_t CAPACITY = 139ul << 30;

// Assumed: how the least round trip, which was measured whole at 28 us, divides among its steps.
constexpr double QUEUE_COPY_SECONDS = 3 * US, QUEUE_KERNEL_SECONDS = 6 * US, KERNEL_LATENCY = 8 * US;
constexpr double RECORD_SECONDS = 2 * US, STREAM_WAIT_SECONDS = 1 * US;
// Assumed: the fixed parts of registering and of undoing it. Nothing below 2 MiB was timed.
constexpr double REGISTER_SECONDS = 50 * US, UNREGISTER_SECONDS = 25 * US;
// Assumed: five sixths of the published bandwidth of the card's memory.
constexpr double DEVICE_MEMORY = 4e12;
// Also assumed: that gemm has one rate at any shape, unless memory bounds it; that each kind of kernel costs the first
// one's time to load; and that the other types have double's rates in batches and triangles.

// An RTX 5080. Published by one user: dgemm in native doubles, and emulated at order 2000, 4000, 8000 and 16000.
const bool is_rtx = getenv("CARD_RTX_5080");
constexpr double RTX_DGEMM = 0.82e12, SMALLEST_EMULATED = 2000, EMULATED_RATES[] = {5.5e12, 9.0e12, 13.4e12, 15.6e12};
// Assumed: a display takes 1 of its 16 GiB, and its link, which is of the same kind, and its driver are as the H200's.
constexpr size_t RTX_CAPACITY = 15ul << 30;

constexpr size_t REAL_COPY_BYTES = 256 << 10;
constexpr int TINY_ORDER = 64, REAL_ORDER = 128, REAL_KERNELS = 4, NOT_READY = 600;

enum Engine { UP, DOWN, COMPUTE };
struct Stream { double done = 0; };
struct Event { double done; bool blocking; };
struct Handle { Stream *stream; bool pedantic, emulates; };

std::mutex mutex;
using Lock = std::lock_guard<std::mutex>;
double engine_done[3];
Stream null_stream;
auto &device_blocks = *new std::map<char *, size_t>, &pinned_blocks = *new std::map<char *, size_t>;
auto &launches = *new std::map<std::pair<char, char>, int>;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }
void spin_until(double time) { while (now() < time) {} }
int busy(double seconds) { spin_until(now() + seconds); return 0; }
int idle(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); return 0; }
double handicap(const char *variable) { return getenv(variable) ? atof(getenv(variable)) * US : 0; }
double core_seconds() { timespec time; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time); return time.tv_sec + time.tv_nsec * 1e-9; }
void burn(double seconds) { if (seconds > 0) for (double end = core_seconds() + seconds; core_seconds() < end;) {} }
Stream &named(Stream *stream) { return stream ? *stream : null_stream; }
template <class F> auto locked(F change) { Lock lock(mutex); return change(); }
double read(const double &time) { return locked([&] { return time; }); }

// `seconds` is given whether the opposite copy engine is busy.
template <class F> void enqueue(Stream *stream, Engine engine, F seconds) {
    Lock lock(mutex);
    double start = std::max({now(), named(stream).done, engine_done[engine]});
    named(stream).done = engine_done[engine] = start + seconds(engine_done[engine == UP ? DOWN : UP] > start);
}

bool is_pinned(const char *host) {
    Lock lock(mutex);
    auto after = pinned_blocks.upper_bound(const_cast<char *>(host));
    return after != pinned_blocks.begin() && host < std::prev(after)->first + std::prev(after)->second;
}

// The diagonal of the last large factor, which the host looks at. A download brings ones there, and nothing else.
struct Diagonal { const char *first; size_t stride_bytes, count; bool is_double; } last_diagonal;

void bring_diagonal(char *to, const char *from, size_t bytes) {
    const Diagonal diagonal = locked([] { return last_diagonal; });
    for (size_t i = 0; i < diagonal.count; i++) {
        const size_t offset = diagonal.first + i * diagonal.stride_bytes - from;
        if (offset < bytes && diagonal.is_double) *reinterpret_cast<double *>(to + offset) = 1;
        if (offset < bytes && !diagonal.is_double) *reinterpret_cast<float *>(to + offset) = 1;
    }
}

int copy(Engine engine, char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width, size_t height, Stream *stream) {
    double bytes = double(width) * height;
    if (bytes <= REAL_COPY_BYTES)
        for (size_t line = 0; line < height; line++) memcpy(to + line * to_pitch, from + line * from_pitch, width);
    if (engine == DOWN && height == 1 && bytes > REAL_COPY_BYTES) bring_diagonal(to, from, width);
    bool pinned = is_pinned(engine == UP ? from : to), strided = height > 1 && std::max(to_pitch, from_pitch) > width;
    double limit = !pinned ? PAGEABLE_LINK : strided ? std::max(STRIDED_LINK, LINK / (1 + COLUMN_BYTES / width)) : LINK;
    busy(QUEUE_COPY_SECONDS);
    enqueue(stream, engine, [&](bool duplex) { return COPY_LATENCY + bytes / std::min(limit, duplex ? DUPLEX_LINK : LINK); });
    if (!pinned) spin_until(read(named(stream).done));
    return 0;
}

// From the rates at order `first`, at twice that and so on. Between them it is a power of the order, above them the
// last, and below them it falls with the order to `power`.
template <size_t N> double interpolated(const double (&rates)[N], double first, double order, int power) {
    const double place = std::log2(order / first);
    const int last = N - 1, below = std::floor(place);
    if (place <= 0) return rates[0] * std::exp2(power * place);
    if (place >= last) return rates[last];
    return rates[below] * std::pow(rates[below + 1] / rates[below], place - below);
}

// Assumed: a smaller member takes as long as the smallest that was measured.
double batch_rate(double m, double n, double k) { return interpolated(BATCH_RATES, SMALLEST_MEMBER, std::cbrt(m * n * k), 3); }

// Assumed: a product has the rate of a square one with as many flops for each element.
double emulated_rate(double m, double n, double k) { return interpolated(EMULATED_RATES, SMALLEST_EMULATED, 3 / (1 / m + 1 / n + 1 / k), 1); }

// Queues a kernel, and says whether to compute it too.
bool launch(Handle *handle, char type, char kind, int m, int n, int k, int ld, int members = 1) {
    int earlier = locked([&] { return launches[{type, handle->emulates ? 'e' : kind}]++; });
    busy(earlier ? QUEUE_KERNEL_SECONDS : FIRST_KERNEL_SECONDS);
    static const double extra_kernel = handicap("CARD_KERNEL_US"), extra_launch = handicap("CARD_LAUNCH_US");
    burn(extra_launch);
    bool complex = type == 'c' || type == 'z';
    double flops = (complex ? 4.0 : 1.0) * members * m * n * k * (kind == 'g' || kind == 'b' ? 2 : 1);
    double bytes = members * (double(m) * k + double(k) * n + double(m) * n) * (type == 's' ? 4 : type == 'z' ? 16 : 8);
    double rate = type == 'z' ? ZGEMM : type != 'd' ? SINGLE_GEMM : ld % 2 ? ODD_DGEMM : handle->pedantic ? PEDANTIC_DGEMM : DGEMM;
    if (kind == 'b') rate = batch_rate(m, n, k);
    if (is_rtx) rate = handle->emulates ? emulated_rate(m, n, k) : RTX_DGEMM;
    double seconds = kind == 'g' || kind == 'b' ? KERNEL_LATENCY + std::max(flops / rate, bytes / DEVICE_MEMORY)
                                                : TRIANGLE_ROW_SECONDS * k + flops / TRIANGLE_RATE;
    enqueue(handle->stream, COMPUTE, [&](bool) { return seconds + extra_kernel; });
    // Of a batch, only what small copies can have brought.
    if (members > 1 && bytes > 3 * REAL_COPY_BYTES) return false;
    return std::max({m, n, k}) <= (earlier < REAL_KERNELS ? REAL_ORDER : TINY_ORDER);
}

// The program's BLAS computes a tiny kernel on this thread. For a larger one it would first wait for the program's own
// call to end, as a card does not, so that goes to the reference BLAS.
template <class... Arguments> void blas(const char *name, int order, Arguments... arguments) {
    static void *programs = dlopen("libblas.so.3", RTLD_NOW), *reference = dlopen(REFERENCE_BLAS, RTLD_NOW);
    reinterpret_cast<void (*)(Arguments...)>(dlsym(order <= TINY_ORDER ? programs : reference, name))(arguments...);
}

int gemm(const char *name, Handle *handle, int ta, int tb, int m, int n, int k, void *alpha, void *a, int lda, void *b, int ldb,
         void *beta, void *c, int ldc) {
    if (launch(handle, *name, 'g', m, n, k, lda | ldb | ldc))
        blas(name, std::max({m, n, k}), &"NTC"[ta], &"NTC"[tb], &m, &n, &k, alpha, a, &lda, b, &ldb, beta, c, &ldc);
    return 0;
}

int batch(const char *name, Handle *handle, int ta, int tb, int m, int n, int k, void *alpha, char *a, int lda, long sa, char *b, int ldb, long sb,
          void *beta, char *c, int ldc, long sc, int members) {
    long bytes = *name == 's' ? 4 : *name == 'z' ? 16 : 8;
    if (launch(handle, *name, 'b', m, n, k, lda | ldb | ldc, members))
        for (long at = 0; at < members * bytes; at += bytes)
            blas(name, std::max({m, n, k}), &"NTC"[ta], &"NTC"[tb], &m, &n, &k, alpha, a + at * sa, &lda, b + at * sb, &ldb, beta, c + at * sc, &ldc);
    return 0;
}

int triangular(const char *name, Handle *handle, int side, int uplo, int trans, int diag, int m, int n, void *alpha, void *a, int lda,
               void *b, int ldb) {
    if (launch(handle, *name, name[3], m, n, side ? n : m, 0))
        blas(name, std::max(m, n), &"LR"[side], &"LU"[uplo], &"NTC"[trans], &"NU"[diag], &m, &n, alpha, a, &lda, b, &ldb);
    return 0;
}

int map_block(std::map<char *, size_t> &blocks, char **block, size_t bytes, int flags, double seconds) {
    double done = now() + seconds;
    *block = static_cast<char *>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0));
    if (*block == MAP_FAILED) return 2;
    locked([&] { blocks[*block] = bytes; });
    spin_until(done);
    return 0;
}

size_t forget(std::map<char *, size_t> &blocks, char *block) { Lock lock(mutex); return blocks.extract(block).mapped(); }

struct Side { size_t x, y; int kind; char *host, *device; void *array; size_t pitch; };
struct Copy2D { Side from, to; size_t width, height; };

} // namespace

extern "C" {

// For solver.cpp.
void card_note_diagonal(const void *first, size_t stride_bytes, size_t count, bool is_double) {
    locked([&] { last_diagonal = {static_cast<const char *>(first), stride_bytes, count, is_double}; });
}

void card_run(Stream *stream, double host_seconds, double card_seconds) {
    static const double extra_kernel = handicap("CARD_KERNEL_US");
    busy(host_seconds);
    enqueue(stream, COMPUTE, [&](bool) { return card_seconds + extra_kernel; });
}

int cuInit(unsigned) { static int once = idle(INIT_SECONDS); return once; }
int cuDevicePrimaryCtxRetain(void **context, int) { static int once = idle(CONTEXT_SECONDS); *context = &once; return 0; }
int cuCtxSetCurrent(void *) { return 0; }
int cuCtxGetCurrent(void **context) { return cuDevicePrimaryCtxRetain(context, 0); }
int cuThreadExchangeStreamCaptureMode(int *) { return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int length, int) { strncpy(name, is_rtx ? "NVIDIA GeForce RTX 5080" : "NVIDIA H200", length); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int) { *bytes = is_rtx ? RTX_CAPACITY : CAPACITY; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int) {
    // Clock, multiprocessors, major capability, FP32 per FP64, and that memory can be registered, also read-only.
    *value = std::map<int, int>{{13, 1980000}, {16, 132}, {75, 9}, {87, 2}, {99, !getenv("CARD_STAGED")}, {113, 1}}[attribute];
    // The RTX has a watchdog.
    if (const std::map<int, int> own{{16, 84}, {17, 1}, {75, 12}, {87, 64}}; is_rtx && own.count(attribute)) *value = own.at(attribute);
    return 0;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    Lock lock(mutex);
    cuDeviceTotalMem_v2(total, 0);
    *free = *total;
    for (auto [block, bytes] : device_blocks) *free -= bytes;
    return 0;
}
int cuMemAlloc_v2(char **block, size_t bytes) { return map_block(device_blocks, block, bytes, MAP_NORESERVE, ALLOCATION_SECONDS); }
int cuMemFree_v2(char *block) { return munmap(block, forget(device_blocks, block)); }
int cuMemHostAlloc(char **block, size_t bytes, unsigned) { return map_block(pinned_blocks, block, bytes, MAP_POPULATE, bytes / PINNING); }
int cuMemFreeHost(char *block) { return munmap(block, forget(pinned_blocks, block)); }
int cuMemHostRegister_v2(char *block, size_t bytes, unsigned) {
    static std::mutex one_at_a_time;
    Lock lock(one_at_a_time);
    busy(REGISTER_SECONDS + bytes / REGISTERING);
    locked([&] { pinned_blocks[block] = bytes; });
    return 0;
}
int cuMemHostUnregister(char *block) { return busy(UNREGISTER_SECONDS + forget(pinned_blocks, block) / UNREGISTERING); }
int cuPointerGetAttribute(size_t *id, int, size_t block) { *id = block; return 0; }

int cuMemcpyHtoDAsync_v2(char *to, const char *from, size_t bytes, Stream *stream) { return copy(UP, to, 0, from, 0, bytes, 1, stream); }
int cuMemcpyDtoHAsync_v2(char *to, const char *from, size_t bytes, Stream *stream) { return copy(DOWN, to, 0, from, 0, bytes, 1, stream); }
int cuMemcpy2DAsync_v2(const Copy2D *job, Stream *stream) {
    auto address = [](const Side &side) { return (side.kind == 1 ? side.host : side.device) + side.y * side.pitch + side.x; };
    return copy(job->from.kind == 1 ? UP : DOWN, address(job->to), job->to.pitch, address(job->from), job->from.pitch, job->width,
                job->height, stream);
}

int cuStreamCreate(Stream **stream, unsigned) { *stream = new Stream; return 0; }
int cuStreamWaitEvent(Stream *stream, Event *event, unsigned) {
    locked([&] { named(stream).done = std::max(named(stream).done, event->done); });
    return busy(STREAM_WAIT_SECONDS);
}
int cuStreamQuery(Stream *stream) { return now() < read(named(stream).done) ? NOT_READY : 0; }
int cuStreamSynchronize(Stream *stream) { spin_until(read(named(stream).done)); return 0; }
int cuEventCreate(Event **event, unsigned flags) { *event = new Event{0, bool(flags & 1)}; return 0; }
int cuEventRecord(Event *event, Stream *stream) { locked([&] { event->done = named(stream).done; }); return busy(RECORD_SECONDS); }
int cuEventQuery(Event *event) { return now() < read(event->done) ? NOT_READY : 0; }
int cuEventSynchronize(Event *event) {
    double wait = read(event->done) - now();
    if (wait <= 0) return 0;
    // A thread that has slept wakes late.
    return !event->blocking ? busy(wait) : wait < LONG_WAIT_SECONDS ? busy(wait + WAKING_SECONDS) : idle(wait + LATE_WAKING_SECONDS);
}

int cublasCreate_v2(Handle **handle) { static int loaded = busy(LOADING_SECONDS); *handle = new Handle{}; return loaded + busy(HANDLE_SECONDS); }
int cublasSetStream_v2(Handle *handle, Stream *stream) { handle->stream = stream; return 0; }
int cublasSetMathMode(Handle *handle, int mode) { handle->pedantic = mode == 2, handle->emulates = mode == 8; return 0; }
// The H200 was measured with cuBLAS 13.1, and the RTX with 13.7.
int cublasGetProperty(int property, int *value) { *value = property == 0 ? 13 : is_rtx ? 7 : 1; return 0; }
int cublasSetWorkspace_v2() { return 0; }
int cublasSetEmulationStrategy() { return 0; }
int cublasSetEmulationSpecialValuesSupport() { return 0; }
int cublasSetFixedPointEmulationMantissaControl() { return 0; }
int cublasSetFixedPointEmulationMaxMantissaBitCount() { return 0; }
int cublasSetFixedPointEmulationMantissaBitOffset() { return 0; }
int cublasGemmEx() { return 15; }

#define TRIANGULAR(T, t, routine) \
    int cublas##T##routine##_v2(Handle *h, int side, int uplo, int trans, int diag, int m, int n, void *alpha, void *a, int lda, void *b, int ldb) { \
        return triangular(#t #routine "_", h, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb); }
#define KERNELS(T, t) \
    TRIANGULAR(T, t, trsm) TRIANGULAR(T, t, trmm) \
    int cublas##T##gemmStridedBatched(Handle *h, int ta, int tb, int m, int n, int k, void *alpha, char *a, int lda, long sa, char *b, int ldb, long sb, \
                                      void *beta, char *c, int ldc, long sc, int members) { \
        return batch(#t "gemm_", h, ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, members); } \
    int cublas##T##gemm_v2(Handle *h, int ta, int tb, int m, int n, int k, void *alpha, void *a, int lda, void *b, int ldb, void *beta, void *c, int ldc) { \
        return gemm(#t "gemm_", h, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc); }
KERNELS(S, s) KERNELS(D, d) KERNELS(C, c) KERNELS(Z, z)

}
