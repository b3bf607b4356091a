//! The device process: vendors' code runs there, so that nothing it does can touch the program.
//!
//! It is this very library, which the dynamic loader can run as a program. Each stream worker has a `channel` in shared
//! memory, over which its `proxy` sends the calls of [`Device`](super::Device) to a `server` of the other process.
//! Staging is shared memory too, so no matrix is copied more often for it.

mod channel;
mod command;
mod message;
mod notice;
mod port;
mod process;
mod proxy;
mod quota;
mod server;
mod stream_server;
mod supervisor;

pub use command::note_the_program;
pub use message::NotOpened;
pub use proxy::{Connected, Listed, list};
pub use server::serve_if_asked;
pub use supervisor::{Supervisor, end_all};
