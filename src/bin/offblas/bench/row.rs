//! One measured case.

use offblas::facade::{Call, GIGA};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// A way to multiply.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    Cpu,
    /// The whole offloaded route.
    Offblas,
    /// Copy, compute, copy.
    Plain,
    /// The device's native kernel alone.
    Kernel,
    /// Its emulated one.
    Emulated,
    Nvblas,
    Cublasxt,
}

impl Method {
    pub const ALL: [Self; 7] =
        [Self::Cpu, Self::Offblas, Self::Plain, Self::Kernel, Self::Emulated, Self::Nvblas, Self::Cublasxt];

    /// Those that any of `rows` has a rate for.
    pub fn measured_in(rows: &[Row]) -> Vec<Self> {
        Self::ALL.into_iter().filter(|&method| rows.iter().any(|row| row.gflops(method).is_some())).collect()
    }

    pub fn heading(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Offblas => "offblas",
            Self::Plain => "plain",
            Self::Kernel => "kernel",
            Self::Emulated => "emulated",
            Self::Nvblas => "NVBLAS",
            Self::Cublasxt => "cuBLASXt",
        }
    }

    fn json_field(self) -> &'static str {
        match self {
            Self::Cpu => "cpu_gflops",
            Self::Offblas => "offblas_gflops",
            Self::Plain => "copy_compute_copy_gflops",
            Self::Kernel => "kernel_gflops",
            Self::Emulated => "emulated_kernel_gflops",
            Self::Nvblas => "nvblas_gflops",
            Self::Cublasxt => "cublasxt_gflops",
        }
    }
}

/// The proportions of a product.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Square,
    /// A large output and a short inner sum, as in the update of a factorisation.
    Panel,
    /// A small output and a long inner sum.
    Tall,
}

impl Shape {
    /// Squares first: they are what is plotted, should time run out.
    pub const ALL: [Self; 3] = [Self::Square, Self::Panel, Self::Tall];

    pub fn name(self) -> &'static str {
        match self {
            Self::Square => "square",
            Self::Panel => "panel",
            Self::Tall => "tall",
        }
    }

    /// The m, n and k that have as many flops as a square of this order.
    pub fn sizes(self, order: usize) -> [usize; 3] {
        match self {
            Self::Square => [order, order, order],
            Self::Panel => [2 * order, 2 * order, order / 4],
            Self::Tall => [order / 4, order / 4, 16 * order],
        }
    }
}

/// One product, and its rate by each method.
#[derive(Clone)]
pub struct Row {
    pub call: Call<()>,
    pub shape: Shape,
    gflops: BTreeMap<Method, f64>,
}

impl Row {
    pub fn new(call: Call<()>, shape: Shape) -> Self {
        Self { call, shape, gflops: BTreeMap::new() }
    }

    pub fn record(&mut self, method: Method, seconds: f64) {
        self.gflops.insert(method, self.call.flops() / seconds / GIGA);
    }

    /// `None` where the method cannot run, or would take too long.
    pub fn gflops(&self, method: Method) -> Option<f64> {
        self.gflops.get(&method).copied()
    }

    /// How many times faster offblas is than the CPU.
    pub fn speedup(&self) -> Option<f64> {
        Some(self.gflops(Method::Offblas)? / self.gflops(Method::Cpu)?)
    }

    pub fn json(&self) -> Value {
        let Call { routine, m, n, k, .. } = self.call;
        let mut json = json!({ "routine": routine.to_string(), "shape": self.shape.name(), "m": m, "n": n, "k": k });
        for method in Method::ALL {
            json[method.json_field()] = self.gflops(method).into();
        }
        json
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A square dgemm with these rates.
    pub fn square(order: usize, cpu: Option<f64>, offblas: Option<f64>) -> Row {
        let mut row = Row::new(Call::shaped("dgemm".parse().unwrap(), order, order, order), Shape::Square);
        row.gflops.extend(cpu.map(|gflops| (Method::Cpu, gflops)));
        row.gflops.extend(offblas.map(|gflops| (Method::Offblas, gflops)));
        row
    }

    #[test]
    fn every_shape_has_the_flops_of_its_square() {
        assert_eq!(Shape::ALL.map(|shape| shape.sizes(128).iter().product::<usize>()), [128 * 128 * 128; 3]);
    }

    #[test]
    fn a_method_that_did_not_run_is_null() {
        let mut row = square(1000, None, None);
        row.record(Method::Plain, 0.5);
        let json = row.json();
        assert_eq!(
            (json.get("copy_compute_copy_gflops"), json.get("cpu_gflops")),
            (Some(&json!(4.0)), Some(&Value::Null))
        );
    }
}
