//! The tests. Most run a real program with the built library preloaded; `tests/setup` installs what they need.

mod support {
    pub mod build;
    mod checks;
    pub mod machine;
    pub mod main_job;
    pub mod run;
}

mod actionable;
mod advise;
mod auto;
mod caller;
mod card;
mod command;
mod desktop;
mod detection;
mod drop_in;
mod emulation;
mod engine;
mod extensions;
mod faults;
mod first_minute;
mod fixed;
mod guest;
mod host;
mod host_process;
mod isolation;
mod keep;
mod lapack;
mod layers;
mod libraries;
mod limits;
mod loader;
mod manual;
mod many_gpus;
mod model;
mod netlib;
mod packages;
mod parity;
mod plan;
mod programs;
mod recursion;
mod reports;
mod settings;
mod site;
mod solvers;
mod vendor_headers;
mod vendors;
