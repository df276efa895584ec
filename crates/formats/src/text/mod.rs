//! Delimited text.

mod block;
mod faults;
mod head;
mod sniff;
mod source;

pub(crate) use faults::{Rejects, bad_encoding, bad_lines};
pub(crate) use head::{BOM, Head};
pub use sniff::TextFormat;
pub(crate) use sniff::sniff;
pub(crate) use source::TextSource;
