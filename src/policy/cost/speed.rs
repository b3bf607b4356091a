//! The speeds of a machine's parts, and the time that one copy, kernel or CPU call takes at them.

use super::emulated::EmulatedSpeed;
use crate::config::Emulate;
use crate::op::{BatchedGemm, Call, Operation};
use crate::routine::{ByElem, Elem, Family, Kind, Routine};
use crate::sys::simd::Simd;

/// A kernel computes whole tiles, so a narrower output takes as long as one of this edge.
const NARROWEST: f64 = 32.0;

/// A device needs one element of output for every so many flops a second to be full, within these bounds.
const FLOPS_PER_BUSY_ELEMENT: f64 = 8e6;
const LEAST_BUSY_AREA: f64 = 1e4;
const MOST_BUSY_AREA: f64 = 4e5;
/// Inner sums longer than this are split among a device's units, which fills it as a larger output does.
const SPLIT_SUM: f64 = 4096.0;
/// trmm and trsm reach this part of gemm's rate: on an H200, 0.25 at n = 2048 and 0.65 at 8192.
const TRIANGULAR_EFFICIENCY: f64 = 0.4;
/// The part of gemm's rate that the batched kernel reaches: on an H200, 26 of 59 TFLOP/s at order 128.
const BATCHED_EFFICIENCY: f64 = 0.44;
/// A card emulates only if that is predicted to be so many times faster on a large product, of the order that follows.
/// Less may be no gain at all: an H200 reached 20 TFLOPS where 55 are predicted.
const LEAST_EMULATION_GAIN: f64 = 3.0;
const LARGE_ORDER: usize = 8192;
/// Threads that copy gain in proportion until they near this many times the rate of one. On an
/// H200's host, 1, 2, 4, 8 and 16 of them fed the link at 9, 18, 32, 45 and 43 GB/s.
const MOST_COPY_GAIN: f64 = 4.6;

/// Which CPU BLAS a call has, as far as its speed goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostKind {
    /// The instructions that it computes with.
    pub simd: Simd,
    /// The threads that it uses now.
    pub threads: usize,
}

/// How fast the host packs and commits, as known for some number of threads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CopySpeed {
    /// That number.
    pub copy_threads: usize,
    /// Bytes in a second, of matrices that are in memory.
    pub rate: f64,
    /// The same for matrices that fit in the cache.
    pub cached_rate: f64,
    /// What one thread was seen to reach, and so any number does. 0 if that is not known.
    pub least_rate: f64,
}

impl CopySpeed {
    /// A call whose matrices take less than this finds them in the cache.
    pub const CACHE_BYTES: usize = 16 << 20;

    /// A rate that is taken to hold for matrices of any size.
    pub const fn flat(copy_threads: usize, rate: f64) -> Self {
        Self { copy_threads, rate, cached_rate: rate, least_rate: 0.0 }
    }

    /// The rate of `copy_threads` threads on the matrices of `operation`.
    pub fn rate_for(&self, operation: &Operation, copy_threads: usize) -> f64 {
        // A smooth minimum of `copy_threads` and the most gain.
        let gain = |copy_threads: usize| ((copy_threads as f64).powi(-3) + MOST_COPY_GAIN.powi(-3)).cbrt().recip();
        let rate = if operation.footprint_bytes() <= Self::CACHE_BYTES as f64 { self.cached_rate } else { self.rate };
        (rate * gain(copy_threads) / gain(self.copy_threads)).max(self.least_rate)
    }
}

/// What it costs to register a matrix for direct copies, or to undo that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overhead {
    /// For each call of the driver.
    pub seconds: f64,
    /// Bytes in a second. More threads are no faster.
    pub rate: f64,
}

impl Overhead {
    /// For a matrix of this size.
    pub fn seconds_for(&self, bytes: usize) -> f64 {
        self.seconds + bytes as f64 / self.rate
    }
}

/// The cost of direct copies.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Registering {
    pub register: Overhead,
    pub unregister: Overhead,
}

/// A CPU BLAS. Rates are per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostSpeed {
    /// On large square products.
    pub flops: ByElem,
    /// Bytes of memory traffic.
    pub memory_rate: f64,
}

impl HostSpeed {
    /// The same BLAS for a caller who gets only one part in `factor` of its cores.
    pub fn slowed(self, factor: f64) -> Self {
        Self { flops: self.flops.map(|rate| rate / factor), memory_rate: self.memory_rate / factor }
    }

    /// The time of an operation.
    pub fn seconds(&self, operation: &Operation) -> f64 {
        match operation {
            Operation::Blas(call) => self.call_seconds(call),
            Operation::Lapack(problem) => self.arithmetic_seconds(&problem.arithmetic(), problem.elem),
            Operation::Batch(batch) => {
                batch.groups.iter().map(|group| group.count as f64 * self.call_seconds(&group.call)).sum()
            }
        }
    }

    /// That of a level-3 call: its arithmetic plus one pass over its matrices, which rules thin shapes.
    /// Reading an output adds nothing, as each line that is written is fetched anyway.
    fn call_seconds(&self, call: &Call<()>) -> f64 {
        self.flop_seconds(call) + call.footprint_bytes() / self.memory_rate
    }

    /// Whether its reads and writes would take longer than its arithmetic.
    pub fn is_bound_by_memory(&self, call: &Call<()>) -> bool {
        let (read, written) = call.traffic_bytes();
        (read + written) / self.memory_rate > self.flop_seconds(call)
    }

    fn flop_seconds(&self, call: &Call<()>) -> f64 {
        call.flops() / self.flops[call.routine.elem as usize]
    }
}

/// The LAPACK that a device is expected to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SolverKind {
    /// None.
    Absent,
    /// NVIDIA's, which has been measured.
    Cusolver,
    /// rocSOLVER, or oneMKL's on a GPU.
    OtherGpu,
    /// oneMKL's on the host's own cores.
    Cpu,
}

/// A device and the way to it. Rates are per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeviceSpeed {
    /// On large square products; 0 for a type that it lacks.
    pub flops: ByElem,
    /// The same for emulated doubles.
    pub emulated: EmulatedSpeed,
    /// How long one kernel may take.
    pub longest_kernel_seconds: f64,
    /// Bytes of its own memory traffic.
    pub memory_rate: f64,
    /// Bytes over the link, one way.
    pub link_rate: f64,
    /// Of the host, into staging and out of it.
    pub copy: CopySpeed,
    /// `None` if it copies only from staging.
    pub registering: Option<Registering>,
    /// Handing a call to the device's thread, and back.
    pub call_seconds: f64,
    /// Queueing one copy or kernel.
    pub step_seconds: f64,
    /// Loading the libraries, opening the device and pinning its staging.
    pub start_seconds: f64,
    /// Its LAPACK.
    pub solver: SolverKind,
}

impl DeviceSpeed {
    /// Its rate on a large emulated product in this type, if it would emulate one.
    pub fn emulated_flops(&self, elem: Elem) -> Option<f64> {
        let large = Call::shaped(Routine::new(elem, Kind::Gemm), LARGE_ORDER, LARGE_ORDER, LARGE_ORDER);
        let gains = |rate: &f64| match self.emulated.emulate {
            Emulate::Never => false,
            Emulate::WhereFaster => *rate >= LEAST_EMULATION_GAIN * self.flops[elem as usize],
            Emulate::Always => true,
        };
        elem.is_double().then(|| self.emulated.rate(&large)).filter(gains)
    }

    /// The time of one batched kernel. It computes whole tiles for each member.
    pub fn batched_seconds<P: Copy>(&self, batch: &BatchedGemm<P>) -> f64 {
        let [m, n] = [batch.first.m, batch.first.n].map(|edge| edge.next_multiple_of(NARROWEST as usize));
        self.kernel_seconds(&Call { m, n: n.saturating_mul(batch.count), ..batch.first.shape() }) / BATCHED_EFFICIENCY
    }

    /// The time of one kernel.
    pub fn kernel_seconds(&self, kernel: &Call<()>) -> f64 {
        let rate = self.flops[kernel.routine.elem as usize];
        let (read, written) = kernel.traffic_bytes();
        let memory_seconds = (read + written) / self.memory_rate;
        // Vendors run a product with a vector as gemv, which has no tiles to fill.
        if kernel.family() == Family::General && kernel.m.min(kernel.n) == 1 {
            return memory_seconds.max(kernel.flops() / rate);
        }
        // A faster device needs a larger output to fill it, or inner sums long enough to split.
        let area = kernel.area() as f64 * (kernel.k as f64 / SPLIT_SUM).max(1.0);
        let busy_area = (rate / FLOPS_PER_BUSY_ELEMENT).clamp(LEAST_BUSY_AREA, MOST_BUSY_AREA);
        let occupancy = (area / busy_area).min(1.0);
        let efficiency = match kernel.family() {
            Family::Triangular => TRIANGULAR_EFFICIENCY,
            Family::General | Family::Symmetric | Family::RankK => 1.0,
        };
        let widening = |edge: usize| (NARROWEST / edge as f64).max(1.0);
        let padded_flops = widening(kernel.m) * widening(kernel.n) * kernel.flops();
        (padded_flops / (rate * occupancy * efficiency)).max(memory_seconds)
    }
}
