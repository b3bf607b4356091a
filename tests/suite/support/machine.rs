//! Made-up `/proc`, `/sys` and `/dev` trees.

use std::path::Path;

pub struct Machine(tempfile::TempDir);

impl Machine {
    /// A server with nothing but its service processor's display, and amdgpu's node for the CPU.
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap()).file("sys/class/drm/card0/device/vendor", "0x1a03\n").file(
            "sys/class/kfd/kfd/topology/nodes/0/properties",
            "cpu_cores_count 64\nsimd_count 0\ngfx_target_version 0\n",
        )
    }

    pub fn root(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn file(self, path: &str, contents: &str) -> Self {
        let path = Path::new(self.root()).join(path);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, contents)).unwrap();
        self
    }

    pub fn render_node(self, vendor: &str, slot: &str) -> Self {
        let device = format!(
            "sys/class/drm/renderD{}/device",
            127 + offblas::sys::list(self.0.path().join("sys/class/drm")).len()
        );
        self.file(&format!("{device}/vendor"), &format!("{vendor}\n"))
            .file(&format!("{device}/uevent"), &format!("PCI_SLOT_NAME={slot}\n"))
    }

    pub fn nvidia(self, name: &str) -> Self {
        let information = format!("Model: \t\t {name}\nIRQ:   \t\t 88\n");
        self.file("proc/driver/nvidia/gpus/0000:41:00.0/information", &information)
            .render_node("0x10de", "0000:41:00.0")
    }

    pub fn amd(self, gfx_target_version: u32) -> Self {
        let properties =
            format!("cpu_cores_count 0\nsimd_count 1216\nsimd_per_cu 4\ngfx_target_version {gfx_target_version}\n");
        self.file("sys/class/kfd/kfd/topology/nodes/4/properties", &properties)
            .file("dev/kfd", "")
            .render_node("0x1002", "0000:c1:00.0")
    }

    pub fn intel_integrated(self) -> Self {
        self.render_node("0x8086", "0000:00:02.0")
    }

    pub fn intel_discrete(self) -> Self {
        self.render_node("0x8086", "0000:03:00.0")
    }
}
