//! Lists, structs and maps. A column of them travels as an Arrow array or as JSON text, and the
//! readers here take either. They also take untyped cells that hold JSON.

mod encoder;
mod lists;
mod maps;
mod parts;
mod spelling;
mod structs;

pub(crate) use encoder::json_options;
pub use lists::Lists;
pub use maps::Maps;
pub use parts::{Part, UNTYPED_MARK};
pub use spelling::{spelt_as, write_list, write_part};
pub use structs::{field_of, structs_of};
