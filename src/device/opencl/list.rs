//! Loading OpenCL, and what it says of its devices.

use super::api::{
    CLOCK_MHZ, COMPUTE_UNITS, ClDevice, DOUBLE_CONFIG, INF_NAN_AND_ROUNDING, LARGEST_BUFFER, MEMORY, NAME, OpenCl,
    SHARES_MEMORY, SINGLE_CONFIG, SUBNORMALS, SUCCESS, TYPE_CPU, TYPE_GPU, VENDOR_ID, VERSION,
};
use super::cure::{ANY_DRIVER, no_gpu};
use super::device::OpenClDevice;
use super::gemm::Gemms;
use crate::config::{Backend, Settings};
use crate::device::locate::{self, Search};
use crate::device::table::{Symbols, c_text};
use crate::device::{Candidate, Class, Info, Unusable, Vendor};
use crate::routine::Elem;
use libc::{c_int, c_uint};
use std::ptr::null_mut;

/// Platforms, and devices of one platform, beyond this many are not listed.
const MOST_LISTED: usize = 64;

/// Calls a function that fills a list of handles. Failure is an empty list.
fn handles<T: Clone + Default>(fill: impl FnOnce(c_uint, *mut T, *mut c_uint) -> c_int) -> Vec<T> {
    let mut handles = vec![T::default(); MOST_LISTED];
    let mut count = 0;
    let status = fill(MOST_LISTED as c_uint, handles.as_mut_ptr(), &mut count);
    handles.truncate(if status == SUCCESS { count as usize } else { 0 });
    handles
}

fn query<const BYTES: usize>(api: &OpenCl, device: ClDevice, what: c_uint) -> [u8; BYTES] {
    let mut value = [0; BYTES];
    // SAFETY: the room is as stated. On failure it stays zero.
    unsafe { (api.device_info)(device, what, BYTES, value.as_mut_ptr(), null_mut()) };
    value
}

/// Whether a device has less than OpenCL 1.2. Mesa's older driver, Clover, shows the same GPUs as rusticl in that way.
fn is_too_old(api: &OpenCl, device: ClDevice) -> bool {
    let version = c_text(&query::<1024>(api, device, VERSION));
    ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old))
}

fn describe(api: &OpenCl, device: ClDevice, kind: u64) -> Info {
    let number = |what| usize::from_le_bytes(query(api, device, what));
    let class = if kind == TYPE_CPU {
        Class::Cpu
    } else if number(SHARES_MEMORY) != 0 {
        Class::Integrated
    } else {
        Class::Discrete
    };
    let has = |config, abilities| number(config) & abilities == abilities;
    // Plans guard against flushing only in single precision, where OpenCL allows it.
    let is_usable = |elem: &Elem| match elem.is_double() {
        true => has(DOUBLE_CONFIG, INF_NAN_AND_ROUNDING | SUBNORMALS),
        false => has(SINGLE_CONFIG, INF_NAN_AND_ROUNDING),
    };
    Info {
        name: c_text(&query::<1024>(api, device, NAME)),
        elems: Elem::STANDARD.into_iter().filter(is_usable).collect(),
        flushes_subnormals: !has(SINGLE_CONFIG, SUBNORMALS),
        may_drive_display: class != Class::Cpu,
        reads_in_place: class != Class::Discrete,
        memory_bytes: number(MEMORY),
        largest_buffer_bytes: number(LARGEST_BUFFER),
        compute_units: number(COMPUTE_UNITS),
        clock_mhz: number(CLOCK_MHZ),
        ..Info::sketch(Backend::Opencl, Vendor::from_pci(number(VENDOR_ID) as u32), class)
    }
}

/// Loads OpenCL and lists its GPUs, or without any its CPU devices.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    let folders = || locate::environments(settings).into_iter().map(|prefix| prefix.join("lib"));
    let mut search = Search::new(&["libOpenCL.so.1"], folders());
    let api = search.find(|library| OpenCl::load(library, Symbols::PLAIN));
    let api = api.ok_or_else(|| {
        Unusable::new(
            search.failure(),
            "install the OpenCL loader and CLBlast (sudo apt install ocl-icd-libopencl1 libclblast1)",
        )
    })?;
    let mut search = Search::new(&["libclblast.so.1"], folders());
    let gemms = search.find(Gemms::load);
    let gemms =
        gemms.ok_or_else(|| Unusable::new(search.failure(), "install CLBlast (sudo apt install libclblast1)"))?;

    // SAFETY: `handles` passes room for as many as it says.
    let platforms = handles(|room, platforms, count| unsafe { (api.platforms)(room, platforms, count) });
    let of_kind = |kind| {
        let devices = platforms.iter().flat_map(|&platform| {
            // SAFETY: as above, on a platform that the loader listed.
            handles(|room, devices, count| unsafe { (api.devices)(platform, kind, room, devices, count) })
        });
        let candidate = |device| {
            let open = move || OpenClDevice::open(api, gemms, device).map_err(|fault| Unusable::new(fault, ANY_DRIVER));
            Candidate { info: describe(&api, device, kind), open: Box::new(open) }
        };
        Some(devices.filter(|&device| !is_too_old(&api, device)).map(candidate).collect::<Vec<_>>())
            .filter(|candidates| !candidates.is_empty())
    };
    of_kind(TYPE_GPU).or_else(|| of_kind(TYPE_CPU)).ok_or_else(|| no_gpu(settings))
}
