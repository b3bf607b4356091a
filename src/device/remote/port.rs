//! The program's end of a channel.

use super::channel::Channel;
use super::message::{MemoryId, Request};
use super::process::{Ending, Process};
use crate::device::Fault;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;

/// A thread that sleeps until an answer looks this often whether the process has ended.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// The process has ended. It can say how.
pub struct Ended;

pub struct Port {
    pub process: Arc<Process>,
    pub channel: Channel,
}

impl Port {
    /// Waits for the memory of a channel.
    pub fn connect(process: &Arc<Process>, id: MemoryId) -> Result<Self, Ended> {
        let memory = process.claim(id).ok_or(Ended)?;
        let memory =
            memory.inspect_err(|error| process.end(Ending::NotStarted(error.to_string()))).map_err(|_| Ended)?;
        let channel = Channel::new(memory).ok_or_else(|| misbehaved(process))?;
        Ok(Self { process: process.clone(), channel })
    }

    /// Sends a request that has no answer.
    pub fn post(&mut self, request: Request) -> Result<(), Ended> {
        // The last slot is kept for a request that has one.
        if self.channel.free_slots() <= 1 {
            let _: Result<(), Fault> = self.ask(Request::Flush)?;
        }
        self.channel.post(request);
        Ok(())
    }

    /// Sends a request, and waits for its answer.
    pub fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<Result<T, Fault>, Ended> {
        if self.process.has_ended() {
            return Err(Ended);
        }
        let (heard, mut spin) = (self.channel.answered().count(), self.channel.patience());
        self.channel.post(request);
        while self.channel.answered().count() == heard {
            if self.process.has_ended() {
                return Err(Ended);
            }
            self.channel.answered().wait(heard, std::mem::take(&mut spin), LOOK_EVERY);
        }
        serde_json::from_slice(&self.channel.last_answer()).map_err(|_| misbehaved(&self.process))
    }
}

fn misbehaved(process: &Process) -> Ended {
    process.end(Ending::Dismissed);
    Ended
}
