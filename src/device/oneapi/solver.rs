//! oneMKL's LAPACK on an open SYCL device.

use super::api::{self, Lapack, LapackQueue, Routine, SyclQueue, elem_number};
use crate::device::array::Array;
use crate::device::table::Symbols;
use crate::device::{Fault, RawBuffer, Solved, locate};
use crate::op::{Primitive, SolverCall, Vectors};
use crate::plan::View;
use crate::sys::dl::Library;
use std::path::PathBuf;

/// The LAPACK bridge, with its queue on one device.
pub struct MklLapack {
    lapack: Lapack,
    /// The bridge never destroys it.
    queue: LapackQueue,
    pub file: PathBuf,
}

fn job(vectors: Vectors) -> u8 {
    match vectors {
        Vectors::None => b'N',
        Vectors::Thin => b'S',
        Vectors::All => b'A',
    }
}

/// The call as the bridge takes it.
fn describe(call: &SolverCall<View<RawBuffer>>) -> Result<api::Primitive, Fault> {
    let plain = |routine, m, n, a| api::Primitive {
        elem: elem_number(call.elem),
        routine,
        side: 0,
        uplo: 0,
        trans: 0,
        left: 0,
        right: 0,
        m,
        n,
        k: 0,
        a,
        vector: a,
        c: a,
        vt: a,
    };
    Ok(match call.placed(Array::of).primitive {
        Primitive::Getrf { m, n, a, pivots } => api::Primitive { vector: pivots, ..plain(Routine::Getrf, m, n, a) },
        Primitive::Getrs { trans, n, nrhs, a, pivots, b } => {
            api::Primitive { trans: trans.letter(), k: nrhs, vector: pivots, c: b, ..plain(Routine::Getrs, n, n, a) }
        }
        Primitive::Potrf { uplo, n, a } => api::Primitive { uplo: uplo.letter(), ..plain(Routine::Potrf, n, n, a) },
        Primitive::Sytrf { uplo, n, a, pivots } => {
            api::Primitive { uplo: uplo.letter(), vector: pivots, ..plain(Routine::Sytrf, n, n, a) }
        }
        Primitive::Hetrf { uplo, n, a, pivots } => {
            api::Primitive { uplo: uplo.letter(), vector: pivots, ..plain(Routine::Hetrf, n, n, a) }
        }
        Primitive::Geqrf { m, n, a, tau } => api::Primitive { vector: tau, ..plain(Routine::Geqrf, m, n, a) },
        Primitive::Orgqr { m, n, k, a, tau } => api::Primitive { k, vector: tau, ..plain(Routine::Orgqr, m, n, a) },
        Primitive::Ormqr { side, trans, m, n, k, a, tau, c } => {
            let (side, trans) = (side.letter(), trans.letter());
            api::Primitive { side, trans, k, vector: tau, c, ..plain(Routine::Ormqr, m, n, a) }
        }
        Primitive::Syevd { vectors, uplo, n, a, values } => {
            api::Primitive { left: job(vectors), uplo: uplo.letter(), vector: values, ..plain(Routine::Syevd, n, n, a) }
        }
        Primitive::Gesvd { left, right, m, n, a, values, u, vt } => {
            let (left, right) = (job(left), job(right));
            api::Primitive { left, right, vector: values, c: u, vt, ..plain(Routine::Gesvd, m, n, a) }
        }
        Primitive::Gesvdp { .. } => return Err(Fault::Unsupported("oneMKL has no gesvdp".into())),
        Primitive::Geev { .. } => return Err(Fault::Unsupported("oneMKL has no geev".into())),
    })
}

impl MklLapack {
    /// # Safety
    /// `other` is a queue of a live session.
    pub unsafe fn open(library: Library, other: SyclQueue) -> Result<Self, Fault> {
        let lapack = Lapack::load(library, Symbols::PLAIN)
            .map_err(|cause| Fault::Unsupported(format!("oneMKL's LAPACK bridge does not load: {cause}")))?;
        let mut queue = LapackQueue::default();
        // SAFETY: `other` belongs to a live session, and the output is a local.
        lapack.check(unsafe { (lapack.open)(other, &mut queue) })?;
        Ok(Self { lapack, queue, file: locate::file_of(library, Lapack::DECLARATIONS[0].symbols[0]) })
    }

    pub fn workspace_bytes(&self, call: &SolverCall<View<RawBuffer>>) -> Result<usize, Fault> {
        let (primitive, mut bytes) = (describe(call)?, 0);
        // SAFETY: the queue is live, a query reads no array, and the output is a local.
        self.lapack.check(unsafe { (self.lapack.workspace)(self.queue, &primitive, &mut bytes) })?;
        Ok(bytes)
    }

    /// Runs `call` now, and waits for it.
    ///
    /// # Safety
    /// The buffers and the workspace are live and large enough, and no queue has work on them.
    pub unsafe fn run(&self, call: &SolverCall<View<RawBuffer>>, workspace: RawBuffer) -> Result<Solved, Fault> {
        let (primitive, mut solved) = (describe(call)?, false);
        // SAFETY: the queue is live, the views were checked against their idle buffers, and the output is a local.
        let status = unsafe { (self.lapack.run)(self.queue, &primitive, workspace.address_at(0), &mut solved) };
        self.lapack.check(status)?;
        Ok(if solved { Solved::Yes } else { Solved::No })
    }
}
