//! The times of one operation on its two routes.

use super::rules::Route;

/// The model's times for one operation, before anything learnt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// On the CPU.
    pub host_seconds: f64,
    /// On the device, once it has its turn.
    pub device_seconds: f64,
    /// Until then.
    pub queue_seconds: f64,
}

impl Prediction {
    /// What the caller would wait on each route.
    pub fn by_route(self) -> ByRoute<f64> {
        ByRoute { host: self.host_seconds, device: self.device_seconds + self.queue_seconds }
    }
}

/// Something for each route.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct ByRoute<T> {
    pub host: T,
    pub device: T,
}

impl<T> ByRoute<T> {
    /// What `make` gives for each.
    pub fn from_fn(make: impl Fn(Route) -> T) -> Self {
        Self { host: make(Route::Host), device: make(Route::Device) }
    }
}

impl<T> std::ops::Index<Route> for ByRoute<T> {
    type Output = T;

    fn index(&self, route: Route) -> &T {
        match route {
            Route::Host => &self.host,
            Route::Device => &self.device,
        }
    }
}

impl<T> std::ops::IndexMut<Route> for ByRoute<T> {
    fn index_mut(&mut self, route: Route) -> &mut T {
        match route {
            Route::Host => &mut self.host,
            Route::Device => &mut self.device,
        }
    }
}
