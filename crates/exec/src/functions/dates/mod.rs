//! Date functions. Most are arithmetic on days or microseconds of the run's clock.

mod moments;
mod patterns;
mod unit;

mod difference;
mod format;
mod months_between;
mod parse;
mod parts;
mod shift;
mod unix;
mod weekdays;
mod zones;

pub(super) use moments::out_of_range;
pub use shift::{add_interval, plus_or_minus};
