//! Loading OpenCL, and what it says of its devices.

use super::api::{
    CLOCK_MHZ, COMPUTE_UNITS, ClDevice, DOUBLE_CONFIG, IEEE, LARGEST_BUFFER, MEMORY, NAME, OpenCl, SHARES_MEMORY,
    SINGLE_CONFIG, SUCCESS, TYPE_CPU, TYPE_GPU, VENDOR_ID,
};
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

fn describe(api: &OpenCl, device: ClDevice, kind: u64) -> Info {
    fn query<const BYTES: usize>(api: &OpenCl, device: ClDevice, what: c_uint) -> [u8; BYTES] {
        let mut value = [0; BYTES];
        // SAFETY: the room is as stated. On failure it stays zero.
        unsafe { (api.device_info)(device, what, BYTES, value.as_mut_ptr(), null_mut()) };
        value
    }
    let number = |what| usize::from_le_bytes(query(api, device, what));
    let class = if kind == TYPE_CPU {
        Class::Cpu
    } else if number(SHARES_MEMORY) != 0 {
        Class::Integrated
    } else {
        Class::Discrete
    };
    let is_ieee = |elem: &Elem| number(if elem.is_double() { DOUBLE_CONFIG } else { SINGLE_CONFIG }) & IEEE == IEEE;
    Info {
        name: c_text(&query::<1024>(api, device, NAME)),
        elems: Elem::STANDARD.into_iter().filter(is_ieee).collect(),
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
    let api = api.ok_or_else(|| Unusable::new(search.failure(), "install the OpenCL loader (ocl-icd-libopencl1)"))?;
    let mut search = Search::new(&["libclblast.so.1"], folders());
    let gemms = search.find(Gemms::load);
    let gemms = gemms.ok_or_else(|| Unusable::new(search.failure(), "install CLBlast (libclblast1)"))?;

    const DRIVER: &str =
        "install the GPU's OpenCL driver (intel-opencl-icd, mesa-opencl-icd or ROCm's), and check clinfo";
    // SAFETY: `handles` passes room for as many as it says.
    let platforms = handles(|room, platforms, count| unsafe { (api.platforms)(room, platforms, count) });
    let of_kind = |kind| {
        let devices = platforms.iter().flat_map(|&platform| {
            // SAFETY: as above, on a platform that the loader listed.
            handles(|room, devices, count| unsafe { (api.devices)(platform, kind, room, devices, count) })
        });
        let candidate = |device| {
            let open = move || OpenClDevice::open(api, gemms, device).map_err(|fault| Unusable::new(fault, DRIVER));
            Candidate { info: describe(&api, device, kind), open: Box::new(open) }
        };
        Some(devices.map(candidate).collect::<Vec<_>>()).filter(|candidates| !candidates.is_empty())
    };
    of_kind(TYPE_GPU).or_else(|| of_kind(TYPE_CPU)).ok_or_else(|| Unusable::new("OpenCL shows no device", DRIVER))
}
