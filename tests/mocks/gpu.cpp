#include "gpu.hpp"

#include "fixed_point.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <vector>

namespace gpu {

// Something that belongs to one device, and that a reset destroys.
struct Owned {
    Owned();
    void check() const;
    int device;
    long generation;
};

struct Position {
    Stream *stream = nullptr;
    long count = 0;
    bool reached() const;
};

struct Stream : Owned {
    struct Work {
        Position after;
        std::function<void()> run;
    };
    std::deque<Work> queue;
    long done = 0;
    Position end() { return {this, done + static_cast<long>(queue.size())}; }
    void run_next() {
        queue.front().run();
        queue.pop_front();
        ++done;
    }
};

struct Event : Owned {
    Position position;
};

struct Handle : Owned {
    Stream *stream = nullptr;
    bool tf32 = false, pedantic = false;
    Rocblas rocblas;
    Emulation emulation;
};

namespace {

struct Buffer : Owned {
    size_t bytes;
    char *contents;
    bool pinned;
    uint64_t id;
    long queued = 0;
    bool read_only = false, is_lent = false;
};

// The numbers that tests read. Several processes may add to them.
struct Stats {
    std::atomic<long> &operator[](const std::string &name) { return *reinterpret_cast<std::atomic<long> *>(mock_number(name.c_str())); }
    void at_least(const char *name, long value) { (*this)[name] = std::max((*this)[name].load(), value); }
};

struct State {
    std::recursive_mutex mutex;
    pid_t pid = 0;
    bool torn_down = false, lost = false, dying = false;
    long generation = 0, kernels = 0;
    std::map<int, long> held;
    std::map<const char *, Buffer> buffers, registered;
    std::vector<Handle *> handles;
    std::vector<Stream *> streams;
    std::vector<Owned *> owned;
    Stats stats;
    std::minstd_rand random;
};

State &state = *new State;
thread_local int current = -1;

// Like a real library's static objects, this is destroyed by `exit`.
struct Teardown {
    ~Teardown() {
        if (state.pid != getpid()) {
            return;
        }
        const std::lock_guard lock(state.mutex);
        state.torn_down = true;
    }
} teardown;

std::unique_lock<std::recursive_mutex> enter() {
    require(state.pid == getpid(), "a call before initialisation, or in a forked child");
    std::unique_lock lock(state.mutex);
    require(!state.torn_down, "a call after static destructors");
    require(current >= 0, "no device is current on this thread");
    return lock;
}

// The fault of this step, if any.
Fault step(std::unique_lock<std::recursive_mutex> &lock) {
    static const long rate = setting("MOCK_FAULT_RATE", 0), honest = setting("MOCK_HONEST_KERNELS", 0);
    Fault fault = mock_step();
    if (rate && state.kernels >= honest && state.random() % rate == 0) {
        fault = OUT_OF_MEMORY;
        ++state.stats["faults"];
    }
    if (fault == HANG) {
        lock.unlock();
        for (;;) {
            pause();
        }
    }
    if (fault == LATE) {
        // Work that is queued from here on never runs, and only a wait tells.
        state.dying = true;
        return NONE;
    }
    state.lost |= fault == LOST;
    return state.lost ? LOST : fault;
}

Buffer &buffer_at(const void *address, size_t bytes, bool pinned, char **contents) {
    const auto *start = static_cast<const char *>(address);
    auto found = state.buffers.upper_bound(start);
    require(found != state.buffers.begin(), "an address that is in no buffer");
    auto &[base, buffer] = *--found;
    require(start + bytes <= base + buffer.bytes, "an access beyond the end of a buffer");
    require(buffer.pinned == pinned, "device memory and pinned memory are mixed up");
    buffer.check();
    *contents = buffer.contents + (start - base);
    return buffer;
}

void enqueue(Stream *stream, std::vector<Buffer *> uses, std::function<void()> run) {
    require(stream, "the default stream would synchronise with the program's");
    stream->check();
    for (auto *buffer : uses) {
        ++buffer->queued;
    }
    stream->queue.push_back({{}, [=, dead = state.dying] {
                                 if (!dead) {
                                     run();
                                 }
                                 for (auto *buffer : uses) {
                                     --buffer->queued;
                                 }
                             }});
}

Fault run_until(Position position) {
    auto lock = enter();
    const Fault fault = step(lock);
    if (fault != NONE && fault != LOST) {
        return fault;
    }
    // One stream runs as far as it can before another has a turn, which exposes a missing dependency.
    while (!position.reached()) {
        Stream *stream = state.streams[state.random() % state.streams.size()];
        while (!position.reached() && stream->device == current && !stream->queue.empty() && stream->queue.front().after.reached()) {
            stream->run_next();
        }
    }
    state.lost |= state.dying;
    return state.lost ? LOST : NONE;
}

size_t element_bytes(char type, bool output) {
    return type == 'b' ? (output ? 4 : 2) : type == 'i' ? (output ? 4 : 1) : type == 's' ? 4 : type == 'z' ? 16 : 8;
}

template <class Sum, class Read> void mixed_gemm(const Kernel &x, Read read) {
    const Sum alpha = *static_cast<const Sum *>(x.alpha), beta = *static_cast<const Sum *>(x.beta);
    for (long j = 0; j < x.n; ++j) {
        for (long i = 0; i < x.m; ++i) {
            Sum sum = 0, &c = static_cast<Sum *>(x.c)[i + j * x.ldc];
            for (long l = 0; l < x.k; ++l) {
                sum += read(x.a, x.transa == 'N' ? i + l * x.lda : l + i * x.lda) * read(x.b, x.transb == 'N' ? l + j * x.ldb : j + l * x.ldb);
            }
            c = alpha * sum + (beta ? beta * c : 0);
        }
    }
}

float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// dtrsm as rocBLAS does it: each diagonal block is inverted, and the rest is products.
void solve_by_inverses(const Kernel &x) {
    const auto *a = static_cast<const double *>(x.a);
    auto *c = static_cast<double *>(x.c);
    const double one = 1, zero = 0, minus_one = -1;
    const bool left = x.side == 'L', plain = x.transa == 'N', forward = ((x.uplo == 'L') == plain) == left;
    const auto op_a = [&](long row, long col) { return plain ? a + row + col * x.lda : a + col + row * x.lda; };
    const auto part_of_c = [&](long first) { return left ? c + first : c + first * x.ldc; };
    const int blocks = (x.k + x.inverted_order - 1) / x.inverted_order;
    for (int step = 0; step < blocks; ++step) {
        const int first = (forward ? step : blocks - 1 - step) * x.inverted_order, order = std::min(x.inverted_order, x.k - first);
        const int m = left ? order : x.m, n = left ? x.n : order;
        // The block's right-hand side, less what the solved blocks account for.
        const int solved_first = forward ? 0 : first + order, solved = forward ? first : x.k - first - order;
        const double *alpha = static_cast<const double *>(x.alpha);
        double *own = part_of_c(first);
        if (solved && left) {
            compute({'d', 'g', 'L', 'L', x.transa, 'N', 'N', m, n, solved, &minus_one, op_a(first, solved_first), x.lda, part_of_c(solved_first), x.ldc, alpha, own, x.ldc});
        } else if (solved) {
            compute({'d', 'g', 'L', 'L', 'N', x.transa, 'N', m, n, solved, &minus_one, part_of_c(solved_first), x.ldc, op_a(solved_first, first), x.lda, alpha, own, x.ldc});
        }
        std::vector<double> inverse(order * order), side(m * n);
        for (int i = 0; i < order; ++i) {
            inverse[i * (order + 1)] = 1;
        }
        compute({'d', 's', 'L', x.uplo, x.transa, 'N', x.diag, order, order, order, &one, op_a(first, first), x.lda, nullptr, 0, nullptr, inverse.data(), order});
        for (int i = 0; i < m * n; ++i) {
            side[i] = own[i % m + long{i / m} * x.ldc];
        }
        const double *factors[] = {inverse.data(), side.data()};
        const int lds[] = {order, m};
        compute({'d', 'g', 'L', 'L', 'N', 'N', 'N', m, n, order, solved ? &one : alpha, factors[!left], lds[!left], factors[left], lds[left], &zero, own, x.ldc});
    }
}

bool lists(const char *variable, char type) { return getenv(variable) && strchr(getenv(variable), type); }

// The bound in cuBLAS's manual.
size_t emulation_workspace(const Kernel &x, int most_bits) {
    const auto padded = [](size_t size, size_t grain) { return (size + grain - 1) / grain * grain; };
    const size_t parts = x.type == 'z' ? 2 : 1, slices = (most_bits + 8) / 8, m = padded(x.m, 1024), n = padded(x.n, 1024);
    const size_t sums = std::min(4 * m * n * parts * parts * slices, 1ul << 32) * (padded(x.k, 8192) / 8192);
    return 1.25 * ((m + n) * parts * (padded(x.k, 128) * slices + 4) + sums) + (128 << 20);
}

} // namespace

bool emulate(const Kernel &x, Emulation settings) {
    constexpr int LEAST_PERFORMANT_EDGE = 128;
    if (const long bits = setting("MOCK_FIXED_BITS", setting("CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT", 0))) {
        settings.is_dynamic = false, settings.most_bits = bits;
    }
    settings.keeps_specials &= setting("CUBLAS_EMULATION_SPECIAL_VALUES_SUPPORT_MASK", 3) == 3 && !setting("MOCK_DROPS_SPECIALS", 0);
    if (!settings.is_on || (!settings.is_eager && std::min({x.m, x.n, x.k}) < LEAST_PERFORMANT_EDGE)) {
        return false;
    }
    const bool is_done = fixed_point::gemm(x, settings);
    ++state.stats[is_done ? "emulated" : "fell_back"];
    return is_done;
}

void compute(const Kernel &x, bool tf32) {
    static void *const blis = dlopen("libblis.so.4", RTLD_NOW | RTLD_DEEPBIND);
    require(blis, "the mock computes with libblis.so.4 (Debian's libblis4-serial), which is missing");
    if (x.type == 'i') {
        mixed_gemm<int32_t>(x, [](const void *p, long i) { return int32_t{static_cast<const int8_t *>(p)[i]}; });
    } else if (x.type == 'b') {
        mixed_gemm<float>(x, [](const void *p, long i) { return from_bits(uint32_t{static_cast<const uint16_t *>(p)[i]} << 16); });
    } else if (x.type == 's' && x.kind == 'g' && tf32) {
        mixed_gemm<float>(x, [](const void *p, long i) { return from_bits(static_cast<const uint32_t *>(p)[i] & ~0x1fffu); });
    } else if (x.inverted_order && x.type == 'd') {
        solve_by_inverses(x);
    } else {
        const std::string symbol = x.type + std::string(x.kind == 'g' ? "gemm_" : x.kind == 's' ? "trsm_" : "trmm_");
        const auto routine = reinterpret_cast<void (*)(...)>(dlsym(blis, symbol.c_str()));
        if (x.kind == 'g') {
            routine(&x.transa, &x.transb, &x.m, &x.n, &x.k, x.alpha, x.a, &x.lda, x.b, &x.ldb, x.beta, x.c, &x.ldc, 1L, 1L);
        } else {
            routine(&x.side, &x.uplo, &x.transa, &x.diag, &x.m, &x.n, x.alpha, x.a, &x.lda, x.c, &x.ldc, 1L, 1L, 1L, 1L);
        }
    }
}

Owned::Owned() : device(current), generation(state.generation) {}

void Owned::check() const {
    require(generation == state.generation, "an object from before a reset");
    require(device == current, "an object of a device that is not current");
}

bool Position::reached() const { return !stream || stream->done >= count; }

void require(bool condition, const char *rule) {
    if (!condition) {
        fprintf(stderr, "mock: VIOLATION: %s\n", rule);
        ++state.stats["violations"];
        abort();
    }
}

long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

const char *name() { return getenv("MOCK_NAME") ? getenv("MOCK_NAME") : "Mock GPU"; }

void init() {
    require(state.pid == 0 || state.pid == getpid(), "initialisation in a forked child");
    state.pid = getpid();
    state.stats["process"] = getpid();
    ++state.stats["starts"];
    usleep(1000 * setting("MOCK_START_MS", 0));
}

int devices() {
    require(state.pid == getpid(), "a call before initialisation, or in a forked child");
    return setting("MOCK_DEVICES", 1);
}

void select(int device) {
    require(device >= 0 && device < devices(), "no such device");
    current = device;
}

size_t free_bytes() {
    const auto lock = enter();
    // The memory that it admits to may be more than it will give.
    return setting("MOCK_STATED_MEMORY", setting("MOCK_MEMORY", 1L << 30)) - setting("MOCK_OCCUPIED", 0) - state.held[current];
}

// From this size on, a buffer's NaN are one file's, mapped again and again: little of a workspace is ever touched.
constexpr size_t MAPPED_BYTES = 128 << 20, PATTERN_BYTES = 2 << 20;

static char *new_contents(size_t bytes) {
    if (bytes < MAPPED_BYTES) {
        return static_cast<char *>(memset(malloc(bytes), 0xff, bytes));
    }
    const int pattern = memfd_create("nan", 0);
    require(write(pattern, std::string(PATTERN_BYTES, '\xff').data(), PATTERN_BYTES) == PATTERN_BYTES, "the mock has no memory");
    char *contents = static_cast<char *>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    for (size_t at = 0; at < bytes; at += PATTERN_BYTES) {
        mmap(contents + at, std::min(PATTERN_BYTES, bytes - at), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, pattern, 0);
    }
    close(pattern);
    return contents;
}

// Pinned memory is at `*address` if that is given.
static Fault add_buffer(void **address, size_t bytes, bool pinned) {
    auto lock = enter();
    require(bytes > 0, "an empty allocation");
    if (const Fault fault = step(lock)) {
        return fault;
    }
    long &held = state.held[current];
    const long size = bytes;
    if (!pinned && (held + size > setting("MOCK_MEMORY", 1L << 30) - setting("MOCK_OCCUPIED", 0) || size > setting("MOCK_LARGEST_BUFFER", 1L << 40))) {
        return OUT_OF_MEMORY;
    }
    if (pinned && size > setting("MOCK_LARGEST_PINNING", 1L << 40)) {
        return OUT_OF_MEMORY;
    }
    const bool is_lent = *address;
    char *contents = is_lent ? static_cast<char *>(memset(*address, 0xff, bytes)) : new_contents(bytes);
    *address = pinned ? contents : mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    state.buffers.emplace(static_cast<char *>(*address), Buffer{{}, bytes, contents, pinned, static_cast<uint64_t>(++state.stats["allocations"]), 0, false, is_lent});
    held += pinned ? 0 : size;
    state.stats[pinned ? "pinned" : "held"] += size;
    int policy = 0;
    syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0);
    state.stats["pinnings"] += pinned;
    state.stats["near_node"] += pinned && policy != 0;
    state.stats.at_least("peak", held);
    return NONE;
}

Fault allocate(void **address, size_t bytes, bool pinned) {
    *address = nullptr;
    return add_buffer(address, bytes, pinned);
}

static void destroy(std::map<const char *, Buffer>::iterator found) {
    const auto &[address, buffer] = *found;
    state.stats[buffer.pinned ? "pinned" : "held"] -= buffer.bytes;
    if (!buffer.pinned) {
        state.held[buffer.device] -= buffer.bytes;
        munmap(const_cast<char *>(address), buffer.bytes);
    }
    if (!buffer.is_lent) {
        buffer.bytes < MAPPED_BYTES ? free(buffer.contents) : void(munmap(buffer.contents, buffer.bytes));
    }
    state.buffers.erase(found);
}

void release(void *address, bool pinned) {
    const auto lock = enter();
    const auto found = state.buffers.find(static_cast<char *>(address));
    require(found != state.buffers.end() && found->second.pinned == pinned, "freeing what is not such a buffer");
    require(found->second.queued == 0, "freeing a buffer that queued work uses");
    found->second.check();
    destroy(found);
}

uint64_t buffer_id(const void *address) {
    const auto lock = enter();
    const auto found = state.buffers.find(static_cast<const char *>(address));
    return found == state.buffers.end() ? 0 : found->second.id;
}

static bool is_in_a_device_process() {
    static const bool answer = [] {
        std::string name;
        std::ifstream("/proc/self/comm") >> name;
        return name == "offblas-device";
    }();
    return answer;
}

Fault register_pages(void *address, size_t bytes, bool read_only) {
    char *const start = static_cast<char *>(address);
    const size_t page = sysconf(_SC_PAGESIZE);
    require(bytes > 0 && bytes % page == 0 && reinterpret_cast<uintptr_t>(start) % page == 0, "registering part of a page, which a neighbour may share");
    if (is_in_a_device_process()) {
        return add_buffer(&address, bytes, true);
    }
    auto lock = enter();
    const auto after = state.registered.lower_bound(start + bytes);
    const bool overlaps = after != state.registered.begin() && std::prev(after)->first + std::prev(after)->second.bytes > start;
    // Pinning faults every page in, for writing unless it is read-only.
    constexpr int POPULATE_READ = 22, POPULATE_WRITE = 23;
    if (step(lock) != NONE || overlaps || state.stats["registered"] + long(bytes) > setting("MOCK_REGISTERS", 0) ||
        madvise(start, bytes, read_only ? POPULATE_READ : POPULATE_WRITE) != 0) {
        ++state.stats["refusals"];
        return REFUSED;
    }
    state.registered.emplace(start, Buffer{{}, bytes, start, true, 0, 0, read_only});
    state.stats["registered"] += bytes;
    return NONE;
}

void unregister_pages(void *start) {
    if (is_in_a_device_process()) {
        return release(start, true);
    }
    const auto lock = enter();
    const auto found = state.registered.find(static_cast<char *>(start));
    require(found != state.registered.end(), "unregistering what is not registered");
    require(found->second.queued == 0, "unregistering memory that queued work uses");
    state.stats["registered"] -= found->second.bytes;
    state.registered.erase(found);
}

Stream *create_stream() {
    const auto lock = enter();
    return state.streams.emplace_back(new Stream);
}

Event *create_event() {
    const auto lock = enter();
    return static_cast<Event *>(state.owned.emplace_back(new Event));
}

Handle *create_handle() {
    const auto lock = enter();
    ++state.stats["handles"];
    return state.handles.emplace_back(new Handle);
}

void check(Handle *handle) {
    const auto lock = enter();
    handle->check();
}

Rocblas &rocblas(Handle *handle) { return handle->rocblas; }

Emulation &emulation(Handle *handle) { return handle->emulation; }

void set_stream(Handle *handle, Stream *stream) { handle->stream = stream; }

void set_tf32(Handle *handle, bool tf32) { handle->tf32 = tf32; }

void set_pedantic(Handle *handle, bool pedantic) { handle->pedantic = pedantic; }

Fault copy(Stream *stream, void *to, const void *from, size_t bytes, bool upload) {
    auto lock = enter();
    char *target, *source;
    const std::vector uses{&buffer_at(to, bytes, !upload, &target), &buffer_at(from, bytes, upload, &source)};
    if (const Fault fault = step(lock)) {
        return fault;
    }
    state.stats["uploaded"] += upload ? bytes : 0;
    enqueue(stream, uses, [=] { memcpy(target, source, bytes); });
    return NONE;
}

Fault copy_columns(Stream *stream, void *address, size_t host_pitch, void *device, size_t device_pitch, size_t width, size_t height, bool upload) {
    auto lock = enter();
    require(width > 0 && height > 0 && std::min(host_pitch, device_pitch) >= width, "an empty copy, or a pitch below the width");
    require(std::max(host_pitch, device_pitch) < 1ul << 31, "a pitch above the limit");
    char *const host = static_cast<char *>(address), *contents;
    auto found = state.registered.upper_bound(host);
    require(found != state.registered.begin(), "a direct copy of memory that is not registered");
    Buffer &pages = (--found)->second;
    require(host + (height - 1) * host_pitch + width <= pages.contents + pages.bytes, "a direct copy that leaves its registered range");
    require(upload || !pages.read_only, "a download into memory that was registered read-only");
    const std::vector uses{&pages, &buffer_at(device, (height - 1) * device_pitch + width, false, &contents)};
    if (const Fault fault = step(lock)) {
        return fault;
    }
    state.stats[upload ? "direct_up" : "direct_down"] += width * height;
    height -= upload && setting("MOCK_SKEWED", 0);
    enqueue(stream, uses, [=] {
        for (size_t col = 0; col < height; ++col) {
            char *const on_host = host + col * host_pitch, *const on_device = contents + col * device_pitch;
            memcpy(upload ? on_device : on_host, upload ? on_host : on_device, width);
        }
    });
    return NONE;
}

Fault launch(Handle *handle, const Kernel &given) {
    auto lock = enter();
    handle->check();
    Kernel x = given;
    require(x.m > 0 && x.n > 0 && x.k > 0, "a size that is not positive");
    require(x.side && x.uplo && x.transa && x.transb && x.diag, "a flag that is not of its enumeration");
    const auto batch = x.batch;
    require(batch.count > 0 && batch.count <= 65535, "a batch that is empty, or beyond a grid's third dimension");
    require(batch.a >= 0 && batch.b >= 0 && (batch.count == 1 || batch.c >= long{x.ldc} * x.n), "members whose outputs overlap");
    require(x.type != 'i' || (x.lda % 4 == 0 && x.ldb % 4 == 0), "int8 needs leading dimensions that are multiples of 4");
    std::vector<Buffer *> uses;
    const auto place = [&](const void *address, long rows, long cols, long ld, long stride, bool output) {
        require(ld >= rows, "a leading dimension below the rows");
        require(x.type == 'z' || rows == 1 || ld % 2 == 0, "an odd leading dimension, which costs a card a third of its speed");
        const size_t size = element_bytes(x.type, output);
        require(reinterpret_cast<uintptr_t>(address) % size == 0, "a misaligned matrix");
        char *contents;
        uses.push_back(&buffer_at(address, ((batch.count - 1) * stride + (cols - 1) * ld + rows) * size, false, &contents));
        return contents;
    };
    if (x.kind == 'g') {
        x.a = x.transa == 'N' ? place(x.a, x.m, x.k, x.lda, batch.a, false) : place(x.a, x.k, x.m, x.lda, batch.a, false);
        x.b = x.transb == 'N' ? place(x.b, x.k, x.n, x.ldb, batch.b, false) : place(x.b, x.n, x.k, x.ldb, batch.b, false);
    } else {
        x.a = place(x.a, x.k, x.k, x.lda, 0, false);
    }
    x.c = place(x.c, x.m, x.n, x.ldc, batch.c, true);
    Emulation emulation = handle->emulation;
    emulation.is_on &= x.kind == 'g' && (x.type == 'd' || x.type == 'z');
    if (const auto [address, bytes] = emulation.workspace; address) {
        char *contents;
        uses.push_back(&buffer_at(address, bytes, false, &contents));
        require(std::count(uses.begin(), uses.end(), uses.back()) == 1, "a workspace that holds a matrix");
    }
    require(!emulation.is_on || emulation.workspace.bytes >= emulation_workspace(x, emulation.most_bits),
            "too little workspace, so that cuBLAS would allocate its own");
    // On compute capability 12, cuBLAS reads past an input that the members share.
    for (const auto &[shared, stride] : {std::pair{given.a, batch.a}, {given.b, batch.b}}) {
        char *contents;
        if (setting("MOCK_OVER_READS", 0) && batch.count > 1 && stride == 0) {
            buffer_at(shared, 1 << 20, false, &contents);
        }
    }
    if (const Fault fault = lists("MOCK_LACKS", x.type) || (x.n == 1 && setting("MOCK_LACKS_ONE_COLUMN", 0)) ? REFUSED : step(lock)) {
        return fault;
    }
    // Scalars on the host are read before the call returns.
    std::array<std::array<double, 2>, 2> scalars{};
    memcpy(&scalars[0], x.alpha, element_bytes(x.type, true));
    memcpy(&scalars[1], x.beta ? x.beta : x.alpha, element_bytes(x.type, true));
    const long number = ++state.kernels;
    ++state.stats["kernels"];
    state.stats.at_least("most_terms", batch.count * x.m * x.n * x.k);
    state.stats["batches"] += batch.count > 1;
    ++state.stats["device" + std::to_string(current)];
    state.stats[std::string("pedantic_") + x.type] += handle->pedantic;
    long busy = 0;
    for (const Handle *other : state.handles) {
        busy += other == handle || (other->stream && !other->stream->queue.empty());
    }
    state.stats.at_least("busy_handles", busy);
    enqueue(handle->stream, uses, [=, tf32 = handle->tf32]() mutable {
        x.alpha = &scalars[0];
        x.beta = &scalars[1];
        sleep(number == setting("MOCK_SLOW_KERNEL", 0) ? 2 : 0);
        for (long index = 0; index < batch.count; ++index) {
            const auto moved = [&](const void *first, long stride) { return (char *)first + index * stride * element_bytes(x.type, false); };
            Kernel member = x;
            member.a = moved(x.a, batch.a), member.b = moved(x.b, batch.b), member.c = moved(x.c, batch.c);
            if (!emulate(member, emulation)) {
                compute(member, tf32);
            }
        }
        if (lists("MOCK_CORRUPT", x.type) && number > setting("MOCK_HONEST_KERNELS", 0)) {
            // Element (0, 0) is in either triangle.
            if (x.type == 'd' || x.type == 'z') {
                *static_cast<double *>(x.c) += 0.5;
            } else {
                *static_cast<float *>(x.c) += 0.5f;
            }
        }
    });
    return NONE;
}

Fault solve(Handle *handle, const char *routine, char type, const std::vector<Span> &arrays, std::function<void(char *const *, long)> run) {
    auto lock = enter();
    handle->check();
    std::vector<Buffer *> uses;
    std::vector<char *> contents(arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
        if (arrays[i].bytes) {
            uses.push_back(&buffer_at(arrays[i].address, arrays[i].bytes, false, &contents[i]));
        }
        for (size_t j = 0; j < i && contents[i]; ++j) {
            require(contents[i] + arrays[i].bytes <= contents[j] || contents[j] + arrays[j].bytes <= contents[i], "a routine's arrays overlap");
        }
    }
    if (const Fault fault = lists("MOCK_LACKS", type) ? REFUSED : step(lock)) {
        return fault;
    }
    ++state.stats["solver_calls"];
    enqueue(handle->stream, uses, [=, number = ++state.stats[std::string("solver_") + routine]] { run(contents.data(), number); });
    return NONE;
}

Fault record(Event *event, Stream *stream) {
    const auto lock = enter();
    event->check();
    stream->check();
    event->position = stream->end();
    return state.lost ? LOST : NONE;
}

Fault order(Stream *stream, Event *event) {
    const auto lock = enter();
    event->check();
    stream->check();
    require(event->position.stream, "waiting for an event that was never recorded");
    stream->queue.push_back({event->position, [] {}});
    return state.lost ? LOST : NONE;
}

bool query(Event *event) {
    const auto lock = enter();
    event->check();
    Stream *stream = state.streams[state.random() % state.streams.size()];
    if (stream->device == current && !stream->queue.empty() && stream->queue.front().after.reached()) {
        stream->run_next();
    }
    return event->position.reached();
}

Fault wait(Event *event) {
    event->check();
    return run_until(event->position);
}

Fault wait(Stream *stream) {
    // Another thread's wait may be running this stream's work.
    auto lock = enter();
    stream->check();
    const Position end = stream->end();
    lock.unlock();
    return run_until(end);
}

} // namespace gpu

void mock_reset() {
    const std::lock_guard lock(gpu::state.mutex);
    ++gpu::state.generation;
    while (!gpu::state.buffers.empty()) {
        gpu::destroy(gpu::state.buffers.begin());
    }
}
