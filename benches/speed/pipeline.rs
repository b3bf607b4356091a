//! The engine's plans on simulated cards, with a virtual clock and a host that copies for free.

use offblas::call::Call;
use offblas::plan::{Action, Limits, Plan, Queue};

/// A name, dgemm's rate, the link's rate, and multiprocessors.
type Card = (&'static str, f64, f64, usize);
const CARDS: [Card; 3] = [("H100", 59e12, 52e9, 132), ("V100", 6.8e12, 12.5e9, 80), ("RTX 4090", 1.2e12, 25e9, 128)];
const LAUNCH_SECONDS: f64 = 5e-6;

/// A kernel runs in waves of 128 by 64 blocks, one for each multiprocessor.
fn kernel_seconds((_, rate, _, units): Card, m: usize, n: usize, k: usize) -> f64 {
    let waves = (m.div_ceil(128) * n.div_ceil(64)).div_ceil(units);
    LAUNCH_SECONDS + (waves * units * 128 * 64 * 2 * k) as f64 / rate
}

fn simulate(card: Card, call: &Call<()>, memory_bytes: usize) -> f64 {
    let plan = Plan::new(call, &Limits::of_memory(memory_bytes)).unwrap();
    let (mut now, mut free_at, mut ends) = (0.0_f64, [0.0_f64; 3], Vec::<f64>::new());
    for step in &plan.steps {
        now = now.max(step.host_after.map_or(0.0, |earlier| ends[earlier])) + LAUNCH_SECONDS;
        let (queue, length) = match &step.action {
            Action::Upload(block, _) => (Queue::Upload, LAUNCH_SECONDS + block.packed_bytes() as f64 / card.2),
            Action::Kernel(kernel) => (Queue::Compute, kernel_seconds(card, kernel.m, kernel.n, kernel.k)),
            Action::Download(block, _) => (Queue::Download, LAUNCH_SECONDS + block.packed_bytes() as f64 / card.2),
            Action::Commit(_) => {
                ends.push(now);
                continue;
            }
        };
        let ready =
            step.after.iter().flatten().map(|&earlier| ends[earlier]).fold(now.max(free_at[queue as usize]), f64::max);
        free_at[queue as usize] = ready + length;
        ends.push(ready + length);
    }
    now
}

pub fn main() {
    println!("simulated dgemm                     share of the bound     gain over");
    println!("card           m      n      k  kernel/link  all  quarter   plain  no reuse");
    let shapes = [4096, 8192, 16384, 32768].map(|n| [n; 3]).into_iter().chain([
        [32768, 32768, 4096],
        [32768, 4096, 4096],
        [4096, 4096, 32768],
    ]);
    for (card, [m, n, k]) in CARDS.into_iter().flat_map(|card| shapes.clone().map(move |shape| (card, shape))) {
        let call = Call::shaped("dgemm".parse().unwrap(), m, n, k);
        let ((read, written), kernel) = (call.traffic_bytes(), call.flops() / card.1);
        let (link, needed) = (read.max(written) / card.2, (read + written) as usize);
        let [all, quarter] = [2 * needed, needed / 4].map(|memory_bytes| simulate(card, &call, memory_bytes));
        let plain = (read + written) / card.2 + kernel_seconds(card, m, n, k);
        // Tiles of 2048 that upload both operands for every kernel, and overlap perfectly.
        let (steps, upload) = ((m * n * k / 2048_usize.pow(3)) as f64, 2.0 * 8.0 * 2048.0 * 2048.0 / card.2);
        let no_reuse = 1.5 * upload + steps * upload.max(kernel_seconds(card, 2048, 2048, 2048));
        let bound = kernel.max(link);
        println!(
            "{:<9} {m:>6} {n:>6} {k:>6} {:>12.1} {:>4.2} {:>8.2} {:>7.2} {:>9.2}",
            card.0,
            kernel / link,
            bound / all,
            bound / quarter,
            plain / all,
            no_reuse / all
        );
    }
    for card in CARDS {
        let call = Call::shaped("dgemm".parse().unwrap(), 32768, 32768, 32768);
        let slowest =
            call.split(&[1.0; 4]).concat().iter().map(|part| simulate(card, part, 16 << 30)).fold(0.0, f64::max);
        println!(
            "four of {}, each on its own link, at n = 32768: {:.2} times one",
            card.0,
            simulate(card, &call, 16 << 30) / slowest
        );
    }
    for n in [16384, 163840] {
        let plan =
            Plan::new(&Call::shaped("dgemm".parse().unwrap(), n, 16384, 16384), &Limits::of_memory(16 << 30)).unwrap();
        let staging: usize =
            [Queue::Upload, Queue::Download].into_iter().flat_map(|queue| plan.staging_bytes(queue)).sum();
        println!(
            "host memory at {n} x 16384 x 16384: {} MiB of staging, {} KiB of plan",
            staging >> 20,
            size_of_val(&plan.steps[..]) >> 10
        );
    }
}
