//! What is read of a GPU, in the same units whoever made it.

use crate::capture::Metric;
use crate::model::gpu_series;

pub const UTILISATION: Metric = Metric::gauge(gpu_series::UTILISATION, "%");
pub const MEMORY_UTILISATION: Metric = Metric::gauge("memory utilisation", "%");
pub const MEMORY_USED: Metric = Metric::gauge("memory used", "B");
pub const MEMORY_TOTAL: Metric = Metric::gauge("memory total", "B");
pub const POWER: Metric = Metric::gauge(gpu_series::POWER, "W");
pub const ENERGY: Metric = Metric::cumulative(gpu_series::ENERGY, "J");
pub const TEMPERATURE: Metric = Metric::gauge("temperature", "°C");
pub const CLOCK: Metric = Metric::gauge("clock", "MHz");
pub const MEMORY_CLOCK: Metric = Metric::gauge("memory clock", "MHz");
