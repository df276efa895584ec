//! Text functions. Positions and lengths count characters, from 1.

mod cells;

mod concat;
mod crc32;
mod distance;
mod format_number;
mod length;
mod letters;
mod like;
mod pad;
mod regex;
mod replace;
mod search;
mod split;
mod substring;
mod trim;

pub(super) use self::regex::refuse_doubled_backslash;
pub(super) use cells::{check_size, narrow, rewrite, text};
