//! Listing the devices that oneMKL can use.

use super::api::Description;
use super::device::Sycl;
use super::load;
use crate::config::{Backend, Settings};
use crate::device::table::c_text;
use crate::device::{Candidate, Class, Info, Unusable, Vendor};

/// Devices beyond this many are not listed.
const MOST_DEVICES: usize = 64;

fn describe(found: &Description) -> Info {
    let class = if found.is_cpu != 0 {
        Class::Cpu
    } else if found.shares_memory != 0 {
        Class::Integrated
    } else {
        Class::Discrete
    };
    let mut info = Info {
        name: c_text(&found.name),
        reads_in_place: found.reads_in_place != 0 && class != Class::Discrete,
        memory_bytes: found.memory_bytes,
        largest_buffer_bytes: found.largest_buffer_bytes,
        compute_units: found.compute_units,
        clock_mhz: found.clock_mhz,
        ..Info::sketch(Backend::Oneapi, Vendor::from_pci(found.vendor_id as u32), class)
    };
    info.may_drive_display = class != Class::Cpu && !info.name.contains("Data Center");
    info.elems.retain(|elem| found.has_fp64 != 0 || !elem.is_double());
    info
}

/// Loads the bridge and lists Intel's GPUs, or without any the CPU device.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    const DRIVER: &str = "install Intel's compute runtime (Level Zero), and check ONEAPI_DEVICE_SELECTOR";
    let loaded = load::bridge(settings)?;
    let bridge = loaded.bridge;
    // SAFETY: all zeros is a valid description.
    let mut descriptions = vec![unsafe { std::mem::zeroed::<Description>() }; MOST_DEVICES];
    let mut count = 0;
    // SAFETY: the room is as stated.
    let status = unsafe { (bridge.list)(descriptions.as_mut_ptr(), descriptions.len(), &mut count) };
    bridge.check(status).map_err(|fault| Unusable::new(fault, DRIVER))?;
    if count == 0 {
        return Err(Unusable::new("SYCL shows no device that oneMKL can use", DRIVER));
    }

    let candidate = |(index, found): (usize, &Description)| {
        let open = move || Sycl::open(loaded, index).map_err(|fault| Unusable::new(fault, DRIVER));
        Candidate { info: describe(found), open: Box::new(open) }
    };
    Ok(descriptions.iter().take(count).enumerate().map(candidate).collect())
}
