//! Functions of numbers.

mod floats;

mod bits;
mod powers;
mod round;
mod sign;
mod trigonometry;
mod width_bucket;
