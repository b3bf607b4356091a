//! The GPUs whose rates are known.

use crate::config::settings;
use crate::device::{Class, detect};
use crate::policy::DeviceSpeed;
use crate::policy::gpus::{self, Gpu};
use crate::routine::Elem;

/// The table of GPUs.
pub fn known_gpus() -> &'static [Gpu] {
    gpus::all()
}

/// The one of those that `name` means, or else a clause that offers the nearest.
pub fn known_gpu(name: &str) -> Result<&'static Gpu, String> {
    gpus::find(name, "").ok_or_else(|| {
        let nearest = gpus::nearest(name).join(", ");
        format!("its rates are not known; the nearest names are {nearest}, and \"offblas gpus\" lists all")
    })
}

/// The flops in a second that are predicted for a large emulated dgemm on a card, if it would emulate one.
pub fn emulated_flops(gpu: &Gpu) -> Option<f64> {
    DeviceSpeed::prior(&gpus::described(gpu.name), 1).emulated_flops(Elem::D)
}

/// The first GPU that Linux shows here and that is in the table. A card comes before an integrated one.
pub fn own_gpu() -> Option<&'static Gpu> {
    let mut visible = detect::visible(settings());
    visible.sort_by_key(|info| info.class != Class::Discrete);
    visible.iter().find_map(|info| gpus::find(&info.name, &info.architecture))
}
